"""The reference backend, in the array API alone. The others override parts of it."""
