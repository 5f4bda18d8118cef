"""The classes that users derive from."""

import sys
from enum import Enum


class _Base:
    def __new__(cls, *arguments, **options):
        instance = super().__new__(cls)
        instance._initialized = False
        return instance

    def __init__(self):
        self._initialized = True


def checked(callback):
    if not callback._initialized:
        raise TypeError(f"{type(callback).__name__} must call its base's __init__")
    return callback


class ILogger(_Base):
    Severity = Enum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE", start=0)
    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = Severity


class Logger(ILogger):
    def __init__(self, min_severity=ILogger.WARNING):
        super().__init__()
        self.min_severity = min_severity

    def log(self, severity, message):
        if severity.value <= self.min_severity.value:
            print(f"[TRT] [{severity.name[0]}] {message}", file=sys.stderr)


class IProfiler(_Base):
    pass


class IOutputAllocator(_Base):
    pass


def say(logger, severity, message):
    checked(logger).log(ILogger.Severity[severity], message)


def init_libnvinfer_plugins(logger, namespace):
    return bool(checked(logger))
