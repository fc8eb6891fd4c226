name: cdp-trace
description: Record a job, judge it, and report on the pull request

inputs:
  run:
    description: The job, as a script for Bash
    required: true
  flags:
    description: How to record it, such as --browsers or --memory. These are words for Bash
    default: ''
  checks:
    description: What to judge, such as --baseline, --budget or --gate. These are words for Bash
    default: ''
  compare:
    description: With true, run the job in turn on this commit and on its first parent, and fail if this one is slower
    default: 'false'
  build:
    description: A script that is run first and is not recorded. With compare it is run on both commits
    default: ''
  name:
    description: Tells this use's comment and artifact from those of the workflow's others
    default: ${{ github.job }}-${{ strategy.job-index }}
  packages:
    description: A folder that packages/build has written, to install from in place of npm's registry
    default: ''
  token:
    description: It needs to write to pull requests. With none there is no comment
    default: ${{ github.token }}

outputs:
  folder:
    description: The folder that has the trace and the report
    value: ${{ steps.job.outputs.folder }}

runs:
  using: composite
  steps:
    - name: Install cdp-trace
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/packages/action/install"
      env:
        PACKAGES: ${{ inputs.packages }}

    - name: Run the job
      id: job
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/packages/action/run-job"
      env:
        CDP_TRACE_JOB: ${{ inputs.run }}
        CDP_TRACE_FLAGS: ${{ inputs.flags }}
        CDP_TRACE_CHECKS: ${{ inputs.checks }}
        CDP_TRACE_COMPARE: ${{ inputs.compare }}
        CDP_TRACE_BUILD: ${{ inputs.build }}
        CDP_TRACE_PULL_HEAD: ${{ github.event.pull_request.head.sha }}

    - name: Upload the trace and the report
      id: upload
      if: ${{ !cancelled() && steps.job.outputs.folder }}
      uses: actions/upload-artifact@v4
      with:
        name: cdp-trace-${{ inputs.name }}
        path: ${{ steps.job.outputs.folder }}
        if-no-files-found: ignore

    # It also runs after a failed install, so that no comment goes on saying that an earlier commit passed.
    - name: Report
      if: ${{ !cancelled() }}
      shell: bash
      run: node "$GITHUB_ACTION_PATH/packages/action/report.mjs"
      env:
        NAME: ${{ inputs.name }}
        FOLDER: ${{ steps.job.outputs.folder }}
        STATUS: ${{ steps.job.outputs.status }}
        ARTIFACT_URL: ${{ steps.upload.outputs.artifact-url }}
        PULL_NUMBER: ${{ github.event.pull_request.number }}
        PULL_HEAD: ${{ github.event.pull_request.head.sha }}
        TOKEN: ${{ inputs.token }}
