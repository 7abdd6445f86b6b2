name: replicheck
description: Run a folder of replicheck scenarios, and show their report in the job's summary
branding: { icon: check-circle, color: blue }

inputs:
  path:
    description: A folder of scenarios, or one file
    default: scenarios
  arguments:
    description: More options of `replicheck scenario`, separated by white space. Quotes have no meaning
    default: ""
  program:
    description: An installed `replicheck` to use. By default it is built from this action's source, which needs rustup
    default: ""

outputs:
  summary:
    description: The file that holds the report as Markdown
    value: ${{ steps.run.outputs.summary }}

runs:
  using: composite
  # Inputs reach a script only through its environment, where they stay text.
  steps:
    - id: source
      if: inputs.program == ''
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        hash=$(find Cargo.toml Cargo.lock harness kernels scenarios -type f | LC_ALL=C sort |
          git hash-object --stdin-paths | git hash-object --stdin)
        echo "key=replicheck-$RUNNER_OS-$RUNNER_ARCH-${ImageOS:-}-$hash" >>"$GITHUB_OUTPUT"
    - id: cache
      if: inputs.program == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/replicheck
        key: ${{ steps.source.outputs.key }}
    - id: build
      if: inputs.program == '' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: |
        rustup toolchain install 1.95.0 --profile minimal --no-self-update
        cargo +1.95.0 install --locked --path "$GITHUB_ACTION_PATH/harness" --root "$RUNNER_TEMP/replicheck"
    # It is saved now, so that a job whose scenarios fail keeps it too.
    - if: steps.build.outcome == 'success'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/replicheck
        key: ${{ steps.source.outputs.key }}
    - id: run
      shell: bash
      env:
        REPLICHECK_PATH: ${{ inputs.path }}
        REPLICHECK_ARGUMENTS: ${{ inputs.arguments }}
        REPLICHECK_PROGRAM: ${{ inputs.program }}
      run: |
        summary=$(mktemp -d "$RUNNER_TEMP/summary.XXXXXX")/replicheck.md
        echo "summary=$summary" >>"$GITHUB_OUTPUT"
        read -r -d '' -a arguments <<<"$REPLICHECK_ARGUMENTS" || true

        # The report quotes users' files, and the runner must not read a line of it as a command.
        token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        echo "::stop-commands::$token"
        status=0
        "${REPLICHECK_PROGRAM:-$RUNNER_TEMP/replicheck/bin/replicheck}" scenario \
          --markdown "$summary" "${arguments[@]}" -- "$REPLICHECK_PATH" 2>&1 || status=$?
        echo "::$token::"

        # A wrong option ends it before there is a report.
        if [[ -f $summary ]]; then cat "$summary" >>"$GITHUB_STEP_SUMMARY"; fi
        exit "$status"
