"""What the commands share: the nightly plan, its folder, the run artefact and its settings."""
