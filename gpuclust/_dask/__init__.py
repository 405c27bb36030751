"""Run the library's own steps on the blocks of Dask collections. Imported only when one arrives."""
