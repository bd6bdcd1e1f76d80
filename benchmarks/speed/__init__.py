"""The speed of each package beside other libraries."""
