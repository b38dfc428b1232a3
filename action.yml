name: agentreplay
description: Fail the build when a change breaks an LLM agent's prompt cache. Needs no API key and no token.
branding:
  icon: repeat
  color: green

inputs:
  args:
    description: More arguments for pytest, quoted as in a shell. Nothing in them is expanded.
    default: ""
  fail-under:
    description: A floor for the hit rate of the tests that run, in percent.
    default: ""
  shard:
    description: Whether this is one of several jobs, which leaves the suite's gates to `agentreplay report`.
    default: "false"
  working-directory:
    description: Where pytest runs.
    default: .
  name:
    description: The name of the artifact and of the reports in it. Give each job of a matrix its own.
    default: agentreplay
  upload:
    description: Whether to upload the reports, which hold excerpts of your prompts.
    default: "true"

outputs:
  reports:
    description: The folder that holds NAME.json, NAME.md and NAME.html.
    value: ${{ steps.check.outputs.reports }}

runs:
  using: composite
  steps:
    - id: check
      name: Check the prompt cache
      working-directory: ${{ inputs.working-directory }}
      # Inputs arrive as variables, so that none of them can become code.
      env:
        ARGS: ${{ inputs.args }}
        FAIL_UNDER: ${{ inputs.fail-under }}
        NAME: ${{ inputs.name }}
        SHARD: ${{ inputs.shard }}
      shell: python
      run: |
        import os, shlex, subprocess, sys, tempfile

        reports = tempfile.mkdtemp(dir=os.environ["RUNNER_TEMP"])
        with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as output:
            print(f"reports={reports}", file=output)

        stem = os.path.join(reports, os.environ["NAME"])
        options = [f"--agent-replay-report={kind}:{stem}.{kind}" for kind in ("json", "md", "html")]
        if floor := os.environ["FAIL_UNDER"]:
            options.append(f"--agent-replay-fail-under={floor}")
        if os.environ.get("SHARD", "").lower() == "true":
            options.append("--agent-replay-shard")
        options += shlex.split(os.environ["ARGS"])
        sys.exit(subprocess.call([sys.executable, "-m", "pytest", "--agent-replay", *options]))

    - name: Upload the reports
      if: ${{ !cancelled() && inputs.upload == 'true' && steps.check.outputs.reports }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.check.outputs.reports }}
        overwrite: true
