# A GitHub Actions workflow: four shards each night, and one merged report. In a checkout of
# fpcheck, copy it to .github/workflows/. Elsewhere, change what `pip install` installs.
name: fpcheck nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  shard:
    runs-on: ubuntu-latest
    timeout-minutes: 330
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install .
      # The saved failures and the last report, to replay, to continue and to compare with.
      - uses: actions/cache/restore@v4
        with:
          path: |
            .fpcheck
            report
          key: fpcheck-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: fpcheck-${{ matrix.shard }}-
      - run: pytest -n auto --fpcheck-hours 5 --fpcheck-shard ${{ matrix.shard }}/4 --fpcheck-report report
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: |
            .fpcheck
            report
          key: fpcheck-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          path: report

  report:
    needs: shard
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install .
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
      - run: fpcheck report shards/* --output merged
      - if: always()
        run: cat merged/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: merged
