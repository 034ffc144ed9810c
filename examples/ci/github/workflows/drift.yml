name: Drift

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  FOLDER: .
  STACK: default

jobs:
  drift:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup-kplan
        with:
          repository: ${{ vars.KPLAN_REPOSITORY }}
          commit: ${{ vars.KPLAN_COMMIT }}
      - name: Fail if the cloud differs from the config
        env:
          OS_AUTH_TYPE: v3applicationcredential
          OS_AUTH_URL: ${{ vars.OS_AUTH_URL }}
          OS_REGION_NAME: ${{ vars.OS_REGION_NAME }}
          OS_APPLICATION_CREDENTIAL_ID: ${{ secrets.OS_APPLICATION_CREDENTIAL_ID }}
          OS_APPLICATION_CREDENTIAL_SECRET: ${{ secrets.OS_APPLICATION_CREDENTIAL_SECRET }}
          KPLAN_STATE_PASSPHRASE: ${{ secrets.KPLAN_STATE_PASSPHRASE }}
          KPLAN_DIGEST_KEY: ${{ secrets.KPLAN_DIGEST_KEY }}
        run: kplan -C "$FOLDER" plan --stack "$STACK" --locked --detailed-exitcode --format markdown >>"$GITHUB_STEP_SUMMARY"
