# Trains on one NVIDIA GPU. Give it after compose.yaml, as docs/gpu.md shows. The servers stay on the CPU.
services:
  job:
    build:
      args:
        DEVICE: gpu
    image: shortlist-train-gpu
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
