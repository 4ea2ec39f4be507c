# One nightly deployment for each kind of job. Put your job files under $SPARSEDIST_JOBS, a folder
# or URL that the flow runs can read, and then:
#   prefect --no-prompt deploy --all --prefect-file deploy/prefect.yaml
name: sparsedist
# The flows are installed with the package, so there is no code to fetch.
pull: []

definitions:
  nightly: &nightly
    entrypoint: sparsedist.flows.pipeline
    work_pool:
      name: sparsedist
    # A run that is still going makes the next one wait, so backfilled days run one at a time.
    concurrency_limit:
      limit: 1
      collision_strategy: ENQUEUE

deployments:
  - <<: *nightly
    name: mixture
    parameters:
      job: "{{ $SPARSEDIST_JOBS }}/mixture.yaml"
    schedules:
      - cron: "0 1 * * *"
        timezone: UTC
  - <<: *nightly
    name: ratings
    parameters:
      job: "{{ $SPARSEDIST_JOBS }}/ratings.yaml"
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
  - <<: *nightly
    name: dictionary
    parameters:
      job: "{{ $SPARSEDIST_JOBS }}/dictionary.yaml"
    schedules:
      - cron: "0 3 * * *"
        timezone: UTC
  - <<: *nightly
    name: embedding
    parameters:
      job: "{{ $SPARSEDIST_JOBS }}/embedding.yaml"
    schedules:
      - cron: "0 4 * * *"
        timezone: UTC
  - <<: *nightly
    name: clicks
    parameters:
      job: "{{ $SPARSEDIST_JOBS }}/clicks.yaml"
    schedules:
      - cron: "0 5 * * *"
        timezone: UTC
