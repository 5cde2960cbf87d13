"""Do the nodes of a cluster fit the wheels, and do the launcher and MPI carry their data intact?"""
