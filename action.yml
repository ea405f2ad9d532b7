name: gtefuzz
description: Fuzz an emulator's GTE, keep the corpus from night to night, and upload the report.
inputs:
  target:
    description: What to fuzz, such as "source:glue.c src/gte.c" or mednafen:./build/mednafen.
    required: true
  time:
    description: How long to fuzz.
    default: 10m
  baseline:
    description: The file of accepted findings, if there is one.
    default: ""
  checks:
    description: Any of cycles, cpu, interrupts, undefined and all, with spaces between them.
    default: ""
  name:
    description: Tells this job's corpus and report from those of other jobs.
    default: gtefuzz
runs:
  using: composite
  steps:
    - name: Install gtefuzz
      id: install
      shell: bash
      run: |
        python=python3 scripts=bin
        if [ "$RUNNER_OS" = Windows ]; then python=python scripts=Scripts; fi
        "$python" -m venv "$RUNNER_TEMP/gtefuzz"
        "$RUNNER_TEMP/gtefuzz/$scripts/pip" install --quiet "$GITHUB_ACTION_PATH"
        echo "program=$RUNNER_TEMP/gtefuzz/$scripts/gtefuzz" >> "$GITHUB_OUTPUT"
    - uses: actions/cache/restore@v5
      with:
        path: ${{ inputs.name }}-corpus
        key: gtefuzz-corpus/${{ inputs.name }}/${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: gtefuzz-corpus/${{ inputs.name }}/
    - name: Fuzz
      shell: bash
      env:
        GTEFUZZ: ${{ steps.install.outputs.program }}
        TARGET: ${{ inputs.target }}
        TIME: ${{ inputs.time }}
        BASELINE: ${{ inputs.baseline }}
        CHECKS: ${{ inputs.checks }}
        NAME: ${{ inputs.name }}
      run: |
        options=(--target "$TARGET" --time "$TIME" --out "$NAME-report" --corpus "$NAME-corpus")
        if [ -n "$BASELINE" ]; then options+=(--baseline "$BASELINE"); fi
        read -ra checks <<< "$CHECKS"
        for check in "${checks[@]}"; do options+=(--check "$check"); done
        "$GTEFUZZ" run "${options[@]}"
    # Saved by hand: the cache action alone would skip a red night, which is the one that matters.
    - uses: actions/cache/save@v5
      if: always()
      with:
        path: ${{ inputs.name }}-corpus
        key: gtefuzz-corpus/${{ inputs.name }}/${{ github.run_id }}-${{ github.run_attempt }}
    - uses: actions/upload-artifact@v6
      if: always()
      with:
        name: ${{ inputs.name }}-report
        path: ${{ inputs.name }}-report
