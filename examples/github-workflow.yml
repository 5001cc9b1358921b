# Copy to .github/workflows/model.yml in a repository that has recipe.yaml and its tables.
name: model
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  model:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install hinctl
        env:
          # A variable of your repository: the git URL of hinctl, then @ and the commit to use.
          HINCTL: ${{ vars.HINCTL_GIT_URL }}
        run: pip install "git+$HINCTL"
      # The run folder holds the cached stages, and the last run that passed, which 'drop' gates compare with.
      - uses: actions/cache@v4
        with:
          path: runs/model
          key: model-${{ github.run_id }}
          restore-keys: model-
      - name: Train and check
        run: |
          rm -f runs/model/summary.md runs/model/report.html
          hinctl run recipe.yaml -o runs/model
      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('runs/model/summary.md') != '' }}
        run: cat runs/model/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: runs/model/report.html
      # Reached only if every gate passed.
      - uses: actions/upload-artifact@v4
        with:
          name: model
          path: runs/model/published
