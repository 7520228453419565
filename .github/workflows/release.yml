name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read

jobs:
  wheel:
    name: Python ${{ matrix.python }}
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.11", "3.12", "3.13", "3.14"]
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
        timeout-minutes: 5
      - run: ci/wheel dist
        timeout-minutes: 20
        env:
          HOOKPROOF_WHEEL_PYTHON: ${{ matrix.python }}
      - uses: actions/setup-python@v6
        timeout-minutes: 5
        with:
          python-version: ${{ matrix.python }}
      - name: Install the wheel without building anything, and check torch with it
        run: |
          pip install --only-binary :all: dist/*.whl
          pip install --only-binary :all: torch --index-url https://download.pytorch.org/whl/cpu
          hookproof check torch --profile core --programs 1000
        timeout-minutes: 10
      - if: always()
        uses: actions/upload-artifact@v4
        timeout-minutes: 5
        with:
          name: wheel-${{ matrix.python }}
          path: |
            dist/*.whl
            hookproof-findings
