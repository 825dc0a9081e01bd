"""Reads the environment, timers, alerts and policies of each function from Terraform state."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from infra.harness import DeployWorkspace
from support.hosts import AzureFunctions, CloudRun, EmulatedLambda, Host

Attributes = dict[str, Any]


class DeployedResources(ABC):
    """Applies the cloud's root module with its tests' mock providers, and reads the state."""

    host_class: type[Host]

    def __init__(self, workspace: DeployWorkspace) -> None:
        self._workspace = workspace
        deployment = json.loads((workspace.package_directory / "deployment.json").read_text())
        state = workspace.run_with_mock_providers('run "root" {}', deployment)["root"]
        self.secret_commands: list[str] = state["outputs"]["secret_commands"]["value"]
        self.outputs = state["outputs"]
        self._resources = list(_iter_resources(state["root_module"]))

    def get_instances(self, resource_type: str, name: str) -> dict[Any, Attributes]:
        """Returns the attributes of each instance of a resource, by instance key."""
        instances = [
            resource
            for resource in self._resources
            if (resource["type"], resource["name"]) == (resource_type, name)
        ]
        return {resource.get("index"): resource["values"] for resource in instances}

    @abstractmethod
    def get_environment(self, function: str) -> dict[str, str]: ...

    @abstractmethod
    def list_watched_paths(self, function: str) -> list[str]:
        """Returns BUCKET/PREFIX for each event subscription that delivers to `function`."""

    def _list_watches(self, resource_type: str, function: str) -> list[Attributes]:
        instances = self.get_instances(resource_type, "watch").items()
        return [watch for key, watch in instances if key.startswith(f"{function}:")]

    @abstractmethod
    def fire_timer(
        self, host: Any, function: str, pipeline: str | None, scheduled_time: str
    ) -> bool:
        """Invokes `function` with its timer's request. Returns whether it was acknowledged."""

    @abstractmethod
    def list_alert_filters(self, function: str) -> set[tuple[str, str]]:
        """Returns each log field and value that raises an alert for `function`."""

    @abstractmethod
    def get_heartbeat_filter(self, function: str) -> tuple[str, str]:
        """Returns the field and value of the log line whose absence raises an alert."""


def _iter_resources(module: Attributes) -> Iterator[Attributes]:
    yield from module.get("resources", [])
    for child in module.get("child_modules", []):
        yield from _iter_resources(child)


def _format_timer_key(function: str, pipeline: str | None) -> str:
    short_name = {"object-created": "load", "scheduled-fetch": "fetch", "zip-extract": "unzip"}[
        function
    ]
    return f"{short_name}-{pipeline}" if pipeline else short_name


class GoogleResources(DeployedResources):
    host_class = CloudRun

    def _get_service(self, function: str) -> Attributes:
        return self.get_instances("google_cloud_run_v2_service", "function")[function]

    def get_environment(self, function: str) -> dict[str, str]:
        [container] = self._get_service(function)["template"][0]["containers"]
        return {variable["name"]: variable["value"] for variable in container["env"]}

    def list_watched_paths(self, function: str) -> list[str]:
        watches = self._list_watches("google_storage_notification", function)
        return [f"{watch['bucket']}/{watch['object_name_prefix']}" for watch in watches]

    def fire_timer(
        self, host: CloudRun, function: str, pipeline: str | None, scheduled_time: str
    ) -> bool:
        job = self.get_instances("google_cloud_scheduler_job", "timer")[
            _format_timer_key(function, pipeline)
        ]
        [target] = job["http_target"]
        headers = {"X-CloudScheduler-ScheduleTime": scheduled_time}
        path = urlsplit(target["uri"]).path
        return (
            target["http_method"] == "POST" and host.send_payload(b"", path, headers).acknowledged
        )

    def list_alert_filters(self, function: str) -> set[tuple[str, str]]:
        policies = self.get_instances("google_monitoring_alert_policy", "event").values()
        filters = [
            policy["conditions"][0]["condition_matched_log"][0]["filter"] for policy in policies
        ]
        function_filters = [
            text for text in filters if f'"{self._get_service(function)["name"]}"' in text
        ]
        return set(re.findall(r'jsonPayload\.(\w+)="(\w+)"', " ".join(function_filters)))

    def get_heartbeat_filter(self, function: str) -> tuple[str, str]:
        [metric] = self.get_instances("google_logging_metric", "heartbeat").values()
        [condition] = self.get_instances("google_monitoring_alert_policy", "heartbeat")[function][
            "conditions"
        ]
        query = condition["condition_prometheus_query_language"][0]["query"]
        service_name = f'"{self._get_service(function)["name"]}"'
        assert f":user_{metric['name']}{{" in query
        assert service_name in query
        assert service_name in metric["filter"]
        [(field, value)] = re.findall(r'jsonPayload\.(\w+)="(\w+)"', metric["filter"])
        return field, value


class AzureResources(DeployedResources):
    host_class = AzureFunctions

    def get_environment(self, function: str) -> dict[str, str]:
        app = self.get_instances("azurerm_function_app_flex_consumption", "function")[function]
        settings = app["app_settings"].items()
        return {
            name: value for name, value in settings if not name.lower().startswith("azurewebjobs")
        }

    def list_watched_paths(self, function: str) -> list[str]:
        watches = self._list_watches("azurerm_eventgrid_system_topic_event_subscription", function)
        subjects = [watch["subject_filter"][0]["subject_begins_with"] for watch in watches]
        return [subject.split("/containers/")[1].replace("/blobs/", "/") for subject in subjects]

    def read_binding(self, function: str, directory: str) -> Attributes:
        path: Path = self._workspace.directory / "unpacked" / function / directory / "function.json"
        binding: Attributes = json.loads(path.read_text())["bindings"][0]
        return binding

    def fire_timer(
        self, host: AzureFunctions, function: str, pipeline: str | None, scheduled_time: str
    ) -> bool:
        directory = f"timer-{pipeline}" if pipeline else "timer"
        data: dict[str, object] = {
            self.read_binding(function, directory)["name"]: {
                "ScheduleStatus": {"Next": scheduled_time}
            }
        }
        return host.invoke_function(directory, data).acknowledged

    def list_alert_filters(self, function: str) -> set[tuple[str, str]]:
        [rule] = self.get_instances(
            "azurerm_monitor_scheduled_query_rules_alert_v2", "events"
        ).values()
        query = rule["criteria"][0]["query"]
        [(field, event_list)] = re.findall(r"(?s)parse_json\(message\)\.(\w+).* in \((.*)\)", query)
        # The Azure Functions host logs `dead_letter`; the function does not.
        return {(field, value) for value in json.loads(f"[{event_list}]") if value != "dead_letter"}

    def get_heartbeat_filter(self, function: str) -> tuple[str, str]:
        rule = self.get_instances("azurerm_monitor_scheduled_query_rules_alert_v2", "heartbeat")[
            function
        ]
        query = rule["criteria"][0]["query"]
        app = self.get_instances("azurerm_function_app_flex_consumption", "function")[function]
        assert f'cloud_RoleName =~ "{app["name"]}"' in query
        [(field, value)] = re.findall(r'parse_json\(message\)\.(\w+)\) == "(\w+)"', query)
        return field, value


class AwsResources(DeployedResources):
    host_class = EmulatedLambda

    def get_environment(self, function: str) -> dict[str, str]:
        return dict(
            self.get_instances("aws_lambda_function", "function")[function]["environment"][0][
                "variables"
            ]
        )

    def list_watched_paths(self, function: str) -> list[str]:
        rules = self._list_watches("aws_cloudwatch_event_rule", function)
        details = [json.loads(rule["event_pattern"])["detail"] for rule in rules]
        return [
            f"{detail['bucket']['name'][0]}/{key_filter['prefix']}"
            for detail in details
            for key_filter in detail.get("object", {"key": [{"prefix": ""}]})["key"]
        ]

    def fire_timer(
        self, host: EmulatedLambda, function: str, pipeline: str | None, scheduled_time: str
    ) -> bool:
        schedule = self.get_instances("aws_scheduler_schedule", "timer")[
            _format_timer_key(function, pipeline)
        ]
        payload = schedule["target"][0]["input"].replace(
            "<aws.scheduler.scheduled-time>", scheduled_time
        )
        return host.send_payload(payload.encode()).acknowledged

    def list_alert_filters(self, function: str) -> set[tuple[str, str]]:
        attributes = self.get_instances("aws_lambda_function", "function")[function]
        log_group = f"/aws/lambda/{attributes['function_name']}"
        filters = self.get_instances("aws_cloudwatch_log_metric_filter", "event").values()
        function_filters = [
            log_filter["pattern"]
            for log_filter in filters
            if log_filter["log_group_name"] == log_group
        ]
        return set(re.findall(r'\{ \$\.(\w+) = "(\w+)" \}', " ".join(function_filters)))

    def get_heartbeat_filter(self, function: str) -> tuple[str, str]:
        log_filter = self.get_instances("aws_cloudwatch_log_metric_filter", "heartbeat")[function]
        alarm = self.get_instances("aws_cloudwatch_metric_alarm", "heartbeat")[function]
        [metric] = log_filter["metric_transformation"]
        assert (alarm["namespace"], alarm["metric_name"]) == (metric["namespace"], metric["name"])
        assert log_filter["log_group_name"].endswith(f"-{function}")
        [(field, value)] = re.findall(r'\{ \$\.(\w+) = "(\w+)" \}', log_filter["pattern"])
        return field, value

    def is_allowed(self, function: str, action: str, resource: str) -> bool:
        """Returns whether the role of `function` allows `action` on the bucket or object."""
        policy = json.loads(
            self.get_instances("aws_iam_role_policy", "function")[function]["policy"]
        )
        return any(
            action in statement["Action"] and fnmatchcase(f"arn:aws:s3:::{resource}", pattern)
            for statement in policy["Statement"]
            for pattern in statement["Resource"]
        )


RESOURCES_BY_CLOUD: dict[str, type[DeployedResources]] = {
    "gcp": GoogleResources,
    "azure": AzureResources,
    "aws": AwsResources,
}
