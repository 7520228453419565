name: push
on: [push, pull_request]
permissions:
  contents: read
concurrency:
  group: push-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 100
    steps:
      - uses: actions/checkout@v5
        timeout-minutes: 5
      - run: .ci/run --output-junit "$PWD/hookproof-findings/junit.xml"
        timeout-minutes: 90
      # Unpacked into hookproof-findings/, it has the files that the log's replay lines name.
      - if: always()
        uses: actions/upload-artifact@v4
        timeout-minutes: 5
        with:
          name: hookproof-findings
          path: hookproof-findings
