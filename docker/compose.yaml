# The job, then TF Serving and the service. docs/docker.md has the commands.
name: shortlist

services:
  job:
    build:
      context: ..
      dockerfile: docker/train.Dockerfile
    image: shortlist-train
    # With no EVENTS, a simulated shop.
    command: run ${EVENTS:-} --out /work/job
    volumes:
      - work:/work
      - ${DATA:-.}:/data:ro
    network_mode: none

  tf-serving:
    image: tensorflow/serving:2.21.0
    entrypoint: tensorflow_model_server
    command:
      - --rest_api_port=8501
      - --model_config_file=/config/models.config
      - --max_num_load_retries=0
      - --enable_batching=true
      - --batching_parameters_file=/config/batching.config
    user: "10001"
    volumes:
      - type: volume
        source: work
        target: /models/shortlist
        read_only: true
        volume:
          subpath: job/releases
      - ../serving/assets:/config:ro
    depends_on:
      job:
        condition: service_completed_successfully
        # When the gate refuses a release the job exits with status 3, and the earlier releases are served.
        required: false
    restart: unless-stopped

  service:
    build:
      context: ..
      dockerfile: docker/service.Dockerfile
    image: shortlist-service
    command: serve /releases --host 0.0.0.0 --tf-serving tf-serving:8501
    environment:
      SHORTLIST_TOKEN: ${SHORTLIST_TOKEN:?Set it to a secret of 16 or more characters}
    ports:
      - 127.0.0.1:8000:8000
    # The releases alone: the rest of the job's folder holds users' histories.
    volumes:
      - type: volume
        source: work
        target: /releases
        read_only: true
        volume:
          subpath: job/releases
    depends_on:
      job:
        condition: service_completed_successfully
        required: false
      tf-serving:
        condition: service_started
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  work:
