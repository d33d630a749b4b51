# Save as .github/workflows/nightly.yml in your clone of coldwarm.
name: nightly
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: nightly # wait for last night's run

jobs:
  measure:
    # Hosted runners come with several kinds of CPU, and each kind has a history of its own.
    # A self-hosted runner gives one history, and a quieter one.
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install ".[torch,jax,report]"
      - uses: actions/cache/restore@v4
        with:
          path: store
          key: coldwarm-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: coldwarm-
      - run: coldwarm nightly --store store scenarios/rmsnorm.py --require-hit
        env:
          COLDWARM_CHECK: --confirm 2
      # The steps below also run after a regression, which is when they matter.
      - if: ${{ !cancelled() }}
        run: coldwarm export store --format markdown --confirm 2 >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          path: store
          key: coldwarm-${{ github.run_id }}-${{ github.run_attempt }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: coldwarm
          path: store
