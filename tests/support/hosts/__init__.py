"""Fakes of the platforms that run a function binary and send it events."""

from support.hosts.aws_lambda import EmulatedLambda, Lambda
from support.hosts.azure import AzureFunctions
from support.hosts.base import Host, InvocationResult
from support.hosts.cloud_run import CloudRun

HOSTS: dict[str, type[Host]] = {
    "cloud-run": CloudRun,
    "azure": AzureFunctions,
    "lambda": Lambda,
    "lambda-emulator": EmulatedLambda,
}

__all__ = [
    "HOSTS",
    "AzureFunctions",
    "CloudRun",
    "EmulatedLambda",
    "Host",
    "InvocationResult",
    "Lambda",
]
