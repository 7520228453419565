# Copy this to .github/workflows/hookproof.yml in your library, and set the two values under `env`.
name: hookproof
on: pull_request
permissions:
  contents: read

env:
  # A library that comes with hookproof, or your own network or adapter as FILE.py:NAME.
  SUBJECT: diffusers
  # What pip installs hookproof from: a wheel, or git+URL with a fixed revision.
  HOOKPROOF: ${{ vars.HOOKPROOF_SOURCE }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      # This is the pull request merged into its base, so its first parent is the base.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Install
        run: |
          pip install torch --index-url https://download.pytorch.org/whl/cpu
          pip install "${HOOKPROOF:?set HOOKPROOF in this file}"
          pip install --editable . accelerate peft transformers
      - name: Check what this change breaks
        run: |
          hookproof check "$SUBJECT" --against-rev HEAD^1 --seconds 120 \
            --markdown "$RUNNER_TEMP/summary.md" --html hookproof-findings/report.html
      - name: Write the summary
        if: ${{ !cancelled() }}
        run: |
          if [ -f "$RUNNER_TEMP/summary.md" ]; then
            cat "$RUNNER_TEMP/summary.md" >>"$GITHUB_STEP_SUMMARY"
          fi
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: hookproof-findings
          path: hookproof-findings
