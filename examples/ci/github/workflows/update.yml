name: Update pins

on:
  schedule:
    - cron: "43 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

env:
  FOLDER: .
  STACK: default

jobs:
  update:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup-kplan
        with:
          repository: ${{ vars.KPLAN_REPOSITORY }}
          commit: ${{ vars.KPLAN_COMMIT }}
      - name: Move the pins
        env:
          OS_AUTH_TYPE: v3applicationcredential
          OS_AUTH_URL: ${{ vars.OS_AUTH_URL }}
          OS_REGION_NAME: ${{ vars.OS_REGION_NAME }}
          OS_APPLICATION_CREDENTIAL_ID: ${{ secrets.OS_APPLICATION_CREDENTIAL_ID }}
          OS_APPLICATION_CREDENTIAL_SECRET: ${{ secrets.OS_APPLICATION_CREDENTIAL_SECRET }}
          KPLAN_STATE_PASSPHRASE: ${{ secrets.KPLAN_STATE_PASSPHRASE }}
        run: kplan -C "$FOLDER" update --stack "$STACK"
      - name: Open a pull request, or bring it up to date
        env:
          # A pull request that the workflow's own token opens would start no plan.
          GH_TOKEN: ${{ secrets.KPLAN_UPDATE_TOKEN }}
        run: |
          if git diff --quiet -- "$FOLDER/kplan.lock"; then exit 0; fi
          branch="kplan-update/$STACK"
          git switch --create "$branch"
          git -c user.name=kplan -c user.email=kplan@example.invalid commit --message "Update the pins of $STACK" -- "$FOLDER/kplan.lock"
          gh auth setup-git
          git push --force origin "$branch"
          open=$(gh pr list --head "$branch" --json isCrossRepository --jq 'map(select(.isCrossRepository | not)) | length')
          if [ "$open" = 0 ]; then
            gh pr create --head "$branch" --title "Update the pins of $STACK" --body "The plan below shows what the newer pins change."
          fi
