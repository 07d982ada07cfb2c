"""The example workflows, compiled by `make generated`."""
