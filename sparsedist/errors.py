"""Errors that a user can put right. The command line prints these without a traceback."""


class SparsedistError(Exception):
    """The base of every error below."""


class InputError(SparsedistError, ValueError):
    """Data, parameters or a job file that cannot be used."""


class StoreError(SparsedistError):
    """A store that is missing, damaged, or not ours to write."""


class ConflictError(StoreError):
    """Another run committed a version first."""


class ClusterError(SparsedistError):
    """A cluster that is unreachable, has no workers, or cannot run the job."""


class GateError(SparsedistError):
    """A new version was stored, but the quality gate kept it from becoming current."""
