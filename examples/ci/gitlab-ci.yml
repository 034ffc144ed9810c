# Make two schedules on the default branch: a nightly one with TASK=drift, and a weekly one with TASK=update.

variables:
  FOLDER: .
  STACK: default
  OS_AUTH_TYPE: v3applicationcredential

workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

default:
  image: rust:1.95
  cache:
    key: kplan-$KPLAN_COMMIT
    paths: [.tools]
  before_script:
    - export PATH="$CI_PROJECT_DIR/.tools/bin:$PATH"
    - test -x .tools/bin/kplan || cargo install --locked --root .tools --git "$KPLAN_REPOSITORY" --rev "$KPLAN_COMMIT" kplan

plan:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
  interruptible: true
  script:
    # A plan that has failed is posted too, in place of the older one.
    - status=0
    - kplan -C "$FOLDER" plan --stack "$STACK" --locked --format markdown >/tmp/plan.md || status=$?
    - kplan -C "$FOLDER" comment /tmp/plan.md
    - exit "$status"

# Whoever can read state holds the cluster. This runs in the fork, without this project's variables:
# never run a fork's pipeline in this project.
diff:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID != $CI_MERGE_REQUEST_PROJECT_ID
  interruptible: true
  variables:
    GIT_DEPTH: "0"
  script:
    - kplan -C "$FOLDER" diff "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --stack "$STACK"

# If this fails halfway, retry the job: the digest admits the rest.
apply:
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  resource_group: kplan-apply
  environment: production
  script:
    - digest=$(kplan -C "$FOLDER" comment --digest --stack "$STACK")
    - kplan -C "$FOLDER" apply --stack "$STACK" --locked --expect "$digest"

drift:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $TASK == "drift"
  script:
    - kplan -C "$FOLDER" plan --stack "$STACK" --locked --detailed-exitcode

update:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $TASK == "update"
  script:
    - kplan -C "$FOLDER" update --stack "$STACK"
    - |
      if git diff --quiet -- "$FOLDER/kplan.lock"; then exit 0; fi
      git -c user.name=kplan -c user.email=kplan@example.invalid commit --message "Update the pins of $STACK" -- "$FOLDER/kplan.lock"
      # The helper keeps the token out of the command line. The options open a merge request, unless there is one.
      git -c credential.helper= -c 'credential.helper=!f() { echo username=kplan; echo "password=$GITLAB_TOKEN"; }; f' \
        push --force -o merge_request.create -o merge_request.remove_source_branch \
        "$CI_PROJECT_URL.git" "HEAD:refs/heads/kplan-update/$STACK"
