name: night
on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:
permissions:
  contents: read

jobs:
  overnight:
    name: ${{ matrix.part }}
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        # CONTRIBUTING.md works out the cost from these limits.
        include:
          - { part: searches, minutes: 335 }
          - { part: checks, minutes: 215 }
          - { part: matrix, minutes: 110 }
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v5
        timeout-minutes: 5
      # Each night resumes the campaigns of the night before.
      - if: matrix.part == 'searches'
        uses: actions/cache/restore@v4
        timeout-minutes: 5
        with:
          path: night
          key: night-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: night-
      - run: ci/overnight night 240
        timeout-minutes: ${{ matrix.minutes }}
        env:
          HOOKPROOF_PARTS: ${{ matrix.part }}
      - if: always() && matrix.part == 'searches'
        uses: actions/cache/save@v4
        timeout-minutes: 5
        with:
          path: night
          key: night-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always()
        uses: actions/upload-artifact@v4
        timeout-minutes: 5
        with:
          name: night-${{ matrix.part }}
          if-no-files-found: ignore
          path: |
            night
            hookproof-findings
            !night/*/corpus
