# Save as .github/workflows/start-time.yml in your project, and put in your own install and command.
name: start time
on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: start-time-${{ github.ref }}
  cancel-in-progress: true

jobs:
  against:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      # This checks out the pull request merged into its target, so HEAD^ is the target.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # With -e, each side imports its own sources. coldwarm is among the project's dev extras.
      - run: pip install -e ".[dev]"
      - run: coldwarm exec --against HEAD^ --json "$RUNNER_TEMP/result.json" -- python infer.py
      # The steps below also run after a regression, which is when they matter.
      - id: summary
        if: ${{ !cancelled() }}
        run: |
          coldwarm export "$RUNNER_TEMP/result.json" --format markdown -o "$RUNNER_TEMP/summary.md"
          cat "$RUNNER_TEMP/summary.md" >> "$GITHUB_STEP_SUMMARY"
      # The token of a pull request from a fork cannot comment, so that one has only the job summary.
      - if: ${{ !cancelled() && steps.summary.outcome == 'success' && github.event.pull_request.head.repo.full_name == github.repository }}
        run: gh pr comment "$NUMBER" --edit-last --create-if-none --body-file "$RUNNER_TEMP/summary.md"
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
