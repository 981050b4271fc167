"""Raw files to a prepared dataset: the job, its stages, and the Beam pipeline that runs them."""
