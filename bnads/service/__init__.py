"""The decision service. It only translates between HTTP and a planner, and logs what it did."""
