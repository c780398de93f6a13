# For .github/workflows/. The runner has ramet on its PATH, and a PostgreSQL that its jobs share.
name: test
on: push

jobs:
  test:
    runs-on: self-hosted
    env:
      RAMET_TRUST: "1"
    steps:
      - uses: actions/checkout@v4
      # With `exec`, a cancelled job's signal reaches ramet, which then cleans up.
      - run: exec ramet run --discard --ttl 2h --base HEAD -- make test
      - if: always()
        run: ramet gc --server --empty-trash
