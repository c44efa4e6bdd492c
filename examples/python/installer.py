"""An installer that creates a machine, and then deletes it through a hook. README.md says how to run it."""

import asyncio
import os
import sys
from contextlib import suppress
from typing import Any

from temporalio import activity
from temporalio.client import Client, WorkflowFailureError, WorkflowHandle, WorkflowQueryFailedError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError
from temporalio.worker import Worker

from sealing import first_key, seal

Json = dict[str, Any]  # schemas/ has the fields of each request and result.

USER_DATA = b"#cloud-config\nruncmd: [echo a-secret-token]\n"


async def install(cluster: Json) -> None:
    settings = ClientConfig.load_client_connect_config()
    settings.setdefault("target_host", "localhost:7233")
    client = await Client.connect(**settings)

    try:
        machine = await create_node(client, cluster, "m6i.large")
    except ApplicationError as failure:
        if failure.type != "NoCapacity":
            raise
        # A request's `fallbacks` can do this too.
        print("no room for m6i.large:", failure.details[0].get("awsCode"))
        machine = await create_node(client, cluster, "m5.large")
    print("created", machine["providerID"])

    # The queue is the same in every run, so that a rerun serves the hooks of a delete that it joins.
    hooks = {"taskQueue": f"installer/{cluster['name']}", "beforeDelete": "drain"}
    async with Worker(client, task_queue=hooks["taskQueue"], activities=[drain]):
        request = {"cluster": cluster, "name": machine["name"], "rollout": {"hooks": hooks}}
        report = await call(client, "deleteMachine", f"{cluster['name']}/delete", request)
    for resource in report["resources"]:
        print(resource["outcome"], resource["kind"], resource["id"])


async def create_node(client: Client, cluster: Json, instance_type: str) -> Json:
    key = first_key(os.environ.get("MILLWRIGHT_SEAL_KEYS", ""))
    request = {
        "cluster": cluster,
        "name": "node-0",
        "role": "node",
        "spec": {
            "instanceType": instance_type,
            "ami": {"id": "ami-04681a1dbd79675a5"},
            "iamInstanceProfile": "example-node-profile",
            "subnet": {"filters": [{"name": "tag:Name", "values": ["example-subnet-private-us-east-1a"]}]},
        },
        "bootstrap": {"format": "cloud-init", "sealed": seal(USER_DATA, key)},
        "timeouts": {"capacity": "0s"},
    }
    # A key remembers a failure too, so each attempt has its own.
    return await call(client, "createMachine", f"{cluster['name']}/create/{instance_type}", request)


@activity.defn
async def drain(given: Json) -> None:
    """The hook. The instances run until it returns, and it may be called more than once."""
    for machine in given["machines"]:
        print("draining", machine["providerID"])


async def call(client: Client, workflow: str, key: str, request: Json) -> Json:
    """Starts a workflow, or joins the one that has this request key. Returns its result, or raises its failure."""
    with suppress(WorkflowAlreadyStartedError):
        await client.start_workflow(
            workflow,
            request,
            id=f"key/{key}",
            task_queue=os.environ.get("MILLWRIGHT_TASK_QUEUE") or "millwright",
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
        )
    handle: WorkflowHandle[Any, Json] = client.get_workflow_handle(f"key/{key}")
    following = asyncio.create_task(follow(handle))
    try:
        return await handle.result()
    except WorkflowFailureError as error:
        raise error.cause from None
    finally:
        following.cancel()


async def follow(handle: WorkflowHandle[Any, Json]) -> None:
    """Prints each machine's phase when it changes. A query that fails says nothing about the work."""
    phases: dict[str, str] = {}
    while True:
        with suppress(RPCError, WorkflowQueryFailedError):
            for machine in (await handle.query("progress"))["machines"]:
                if phases.get(machine["name"]) != machine["phase"]:
                    phases[machine["name"]] = machine["phase"]
                    print(machine["name"], "is", machine["phase"], flush=True)
        await asyncio.sleep(0.5)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: installer.py CLUSTER")
    asyncio.run(install({"name": sys.argv[1], "region": "us-east-1"}))
