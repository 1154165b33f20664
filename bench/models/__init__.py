"""The models that are checked and timed, and their inputs."""
