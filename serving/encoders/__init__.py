"""Running a release's SavedModel, in this process or at TF Serving."""
