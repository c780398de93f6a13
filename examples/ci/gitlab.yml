# For .gitlab-ci.yml. The runner has ramet on its PATH, and a PostgreSQL that its jobs share.
test:
  variables:
    RAMET_TRUST: "1"
  script:
    - ramet run --discard --ttl 2h --base HEAD -- make test
  after_script:
    - ramet gc --server --empty-trash
