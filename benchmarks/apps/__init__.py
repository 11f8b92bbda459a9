"""The workloads as each runtime's users would write them."""
