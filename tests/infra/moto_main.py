"""Runs moto on the port in `argv[1]`, with patches for the features that a deployment needs."""

import json
import logging
import sys
import threading
from typing import Any
from unittest.mock import patch

from moto.core.responses import ActionResult
from moto.iam.responses import IamResponse
from moto.s3.responses import S3Response
from moto.server import ThreadedMotoServer
from moto.sqs.models import Queue


def disable_event_source_delivery() -> None:
    """Leaves messages in their queue. moto would otherwise run the function in Docker."""
    patch("moto.awslambda.models.LambdaBackend.send_sqs_batch", return_value=False).start()


def add_outbound_federation() -> None:
    info = {"IssuerIdentifier": "https://issuer.example.com", "JwtVendingEnabled": True}
    action = "get_outbound_web_identity_federation_info"
    setattr(IamResponse, action, lambda _: ActionResult(info))


def report_eventbridge_delivery() -> None:
    """Adds EventBridgeConfiguration to responses. moto stores and applies it, but omits it."""
    serialized = S3Response.serialized

    def serialize_with_eventbridge(self: Any, action: ActionResult) -> Any:
        if isinstance(action.result, dict) and "TopicConfigurations" in action.result:
            notification_config = self.backend.get_bucket_notification_configuration(
                self.bucket_name
            )
            if notification_config.event_bridge is not None:
                action.result["EventBridgeConfiguration"] = {}
        return serialized(self, action)

    patch.object(S3Response, "serialized", serialize_with_eventbridge).start()


def compact_redrive_policies() -> None:
    """Removes the spaces that moto adds to the JSON, which the provider reports as a change."""
    get_attributes = vars(Queue)["attributes"].fget

    def get_compact_attributes(self: Any) -> Any:
        attributes = get_attributes(self)
        if self.redrive_policy:
            attributes["RedrivePolicy"] = json.dumps(self.redrive_policy, separators=(",", ":"))
        return attributes

    patch.object(Queue, "attributes", property(get_compact_attributes)).start()


if __name__ == "__main__":
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    disable_event_source_delivery()
    add_outbound_federation()
    report_eventbridge_delivery()
    compact_redrive_policies()
    ThreadedMotoServer("127.0.0.1", int(sys.argv[1]), verbose=False).start()
    threading.Event().wait()
