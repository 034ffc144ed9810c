name: Set up kplan
description: Builds one commit of kplan, keeps it in the cache, and puts it on the PATH.

inputs:
  repository:
    description: The URL of kplan's git repository.
    required: true
  commit:
    description: The commit to build.
    required: true

runs:
  using: composite
  steps:
    - id: cache
      uses: actions/cache@v4
      with:
        path: ~/kplan
        key: kplan-${{ runner.os }}-${{ runner.arch }}-${{ inputs.commit }}
    - if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      env:
        REPOSITORY: ${{ inputs.repository }}
        COMMIT: ${{ inputs.commit }}
      run: |
        rustup toolchain install 1.95 --profile minimal
        cargo +1.95 install --locked --root ~/kplan --git "$REPOSITORY" --rev "$COMMIT" kplan
    - shell: bash
      run: echo ~/kplan/bin >>"$GITHUB_PATH"
