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
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v5
      - run: .ci/run
