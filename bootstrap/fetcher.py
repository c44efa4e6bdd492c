"""Fetches this machine's bootstrap data from AWS and hands it to cloud-init.

Millwright sends this file as user data, followed by a part with its settings.
It needs Python 3.6 and cloud-init, and must stay ASCII and well under 16 KiB.
"""

import base64
import collections
import contextlib
import gzip
import hashlib
import hmac
import http.client
import json
import logging
import os
import random
import sys
import time
import urllib.error
import urllib.parse
import urllib.request

LOG = logging.getLogger("millwright")

SETTINGS_TYPE = "text/x-millwright-settings"
FIRST_BOOT = "once-per-instance"
CONSOLE_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_NOCTTY

# Seconds for which each kind of failure is waited out. A new secret or policy takes time to spread.
READ_PATIENCE = {"outage": 300, "refused": 120, "missing": 15}
DELETE_PATIENCE = {"outage": 15}
SECONDS_FOR_DELETES = 30

MISSING = {"ResourceNotFoundException", "ParameterNotFound"}
THROTTLED = {"ThrottlingException", "TooManyRequestsException", "RequestLimitExceeded"}

Store = collections.namedtuple("Store", "service target read delete content")
STORES = {
    "secrets-manager": Store(
        service="secretsmanager",
        target="secretsmanager",
        read=lambda name: ("GetSecretValue", {"SecretId": name}),
        delete=lambda name: ("DeleteSecret", {"SecretId": name, "ForceDeleteWithoutRecovery": True}),
        content=lambda reply: reply["SecretBinary"],
    ),
    "ssm-parameter-store": Store(
        service="ssm",
        target="AmazonSSM",
        read=lambda name: ("GetParameter", {"Name": name, "WithDecryption": True}),
        delete=lambda name: ("DeleteParameter", {"Name": name}),
        content=lambda reply: reply["Parameter"]["Value"],
    ),
}

# cloud-init reads these two, list_types and handle_part.
handler_version = 2
frequency = "always"

pending_settings = []


class Failure(Exception):
    """Its message is fit for the log, and its kind decides how long it is retried."""

    def __init__(self, message, kind=None):
        super().__init__(message)
        self.kind = kind


def list_types():
    return [SETTINGS_TYPE]


def handle_part(cloud, content_type, _filename, payload, run_frequency):
    if content_type == SETTINGS_TYPE:
        pending_settings.append(payload)
    # Any earlier than the last call, and the built-in handler would overwrite our cloud-config.
    elif content_type == "__end__" and pending_settings:
        try:
            settings = json.loads(pending_settings.pop())
            deliver(cloud, obtain(cloud, settings, run_frequency), run_frequency)
        except Exception as error:
            fail_boot(cloud, error)


def obtain(cloud, settings, run_frequency):
    cache = os.path.join(cloud.get_ipath(), "millwright-user-data")
    if os.path.exists(cache):
        with open(cache, "rb") as file:
            return verified(file.read(), settings)
    if run_frequency != FIRST_BOOT:
        # The once-per-instance modules have already run without the data, so half of it would be skipped.
        raise Failure("the first boot did not get it, and a later one cannot apply it. Replace the machine")

    client = Client(STORES[settings["store"]], settings["endpoint"], settings["region"])
    names = ["{}/{}".format(settings["prefix"], index) for index in range(settings["count"])]
    data = verified(join_chunks([retry(client.read, name, READ_PATIENCE) for name in names]), settings)
    write_private(cache, data)
    if not settings.get("shared"):
        delete_chunks(client, names)
    return data


def join_chunks(chunks):
    try:
        return gzip.decompress(b"".join(chunks))
    except Exception:
        # gzip's own message quotes the data.
        raise Failure("the chunks do not join into gzip data: one was changed in the store") from None


def verified(data, settings):
    if hashlib.sha256(data).hexdigest() != settings["sha256"]:
        raise Failure("its SHA-256 digest is not the one that the machine was launched with")
    return data


def write_private(path, content):
    """Writes all or nothing, and to the disk: the store's copy is about to go."""
    partial = path + ".partial"
    with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    os.replace(partial, path)


def delete_chunks(client, names):
    """Never fails the boot: the engine removes whatever is left."""
    deadline = time.monotonic() + SECONDS_FOR_DELETES
    try:
        for name in names:
            if time.monotonic() > deadline:
                raise Failure("deleting takes too long")
            retry(client.delete, name, DELETE_PATIENCE)
    except Exception as error:
        LOG.info("Millwright left its stored data for the engine to remove: %s", error)


def deliver(cloud, data, run_frequency):
    """Runs cloud-init's own handlers over the data, as if it had been the user data."""
    from cloudinit import stages, user_data, util
    from cloudinit.filters import launch_index

    # The data's own first part handler is imported under the name that this one has.
    sys.modules.pop(__name__, None)

    message = user_data.UserDataProcessor(cloud.paths).process(data)
    message = launch_index.Filter(util.safe_int(cloud.launch_index)).apply(message)
    init = stages.Init(ds_deps=[])
    init.datasource = cloud.datasource
    init._do_handlers(message, init._default_handlers(), run_frequency)


def fail_boot(cloud, error):
    """cloud-init swallows a handler's exception and reports success. A failing bootcmd makes it report an error."""
    cause = str(error) if isinstance(error, Failure) else "{}: {}".format(type(error).__name__, error)
    message = "Millwright could not load the bootstrap data: " + cause
    LOG.error("%s", message)
    # EC2 shows the console of a machine that nobody can log in to. Where the log goes depends on the image.
    with contextlib.suppress(OSError), open(os.open("/dev/console", CONSOLE_FLAGS), "w") as console:
        console.write("\n" + message + "\n")
    config = {"bootcmd": [["sh", "-c", 'echo "$0" >&2; exit 1', message]]}
    write_private(cloud.get_ipath("cloud_config"), ("#cloud-config\n" + json.dumps(config)).encode())


def retry(action, name, patience):
    """Backs off with jitter, since machines that launch together are throttled together."""
    first_seen = {}
    delay = 0.5
    while True:
        try:
            return action(name)
        except Failure as failure:
            # Each kind has its own clock: a long wait for the network must not use up the wait for a policy.
            now = time.monotonic()
            if now - first_seen.setdefault(failure.kind, now) >= patience.get(failure.kind, 0):
                raise
            LOG.info("Millwright will try again: %s", failure)
        time.sleep(random.uniform(delay / 2, delay))
        delay = min(delay * 2, 10)


class Client:
    """Calls one store as the instance's role."""

    def __init__(self, store, endpoint, region):
        self.store = store
        self.url = endpoint.rstrip("/") + "/"
        self.region = region
        self.credentials = None

    def read(self, name):
        return base64.b64decode(self.store.content(self.call(name, *self.store.read(name))))

    def delete(self, name):
        try:
            self.call(name, *self.store.delete(name))
        except Failure as failure:
            if failure.kind != "missing":
                raise

    def call(self, name, action, parameters):
        self.credentials = self.credentials or role_credentials()
        body = json.dumps(parameters).encode()
        headers = {"content-type": "application/x-amz-json-1.1", "x-amz-target": self.store.target + "." + action}
        signed = sign(self.url, headers, body, self.credentials, self.region, self.store.service)
        try:
            with urllib.request.urlopen(urllib.request.Request(self.url, body, signed), timeout=15) as reply:
                return json.loads(reply.read().decode())
        except urllib.error.HTTPError as error:
            raise self.refusal("{} of {}".format(action, name), error) from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise Failure("no answer from {}: {}".format(self.url, error), "outage") from None

    def refusal(self, call, error):
        code = error_code(error)
        message = "{} failed with {}".format(call, code)
        if code in MISSING:
            return Failure(message + ". It expired or was deleted before this boot", "missing")
        if code in THROTTLED or error.code == 429 or error.code >= 500:
            return Failure(message, "outage")
        self.credentials = None
        advice = ". Check the policy of the instance's role" if code.startswith("AccessDenied") else ""
        return Failure(message + advice, "refused")


def error_code(error):
    try:
        return json.loads(error.read().decode())["__type"].split("#")[-1]
    except Exception:
        return "HTTP {}".format(error.code)


def metadata_endpoints():
    configured = os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT")
    # An instance in an IPv6-only subnet may have only the second.
    return [configured] if configured else ["http://169.254.169.254", "http://[fd00:ec2::254]"]


def role_credentials():
    problems = []
    for endpoint in metadata_endpoints():
        try:
            return credentials_from(endpoint.rstrip("/"))
        except (OSError, ValueError, LookupError, http.client.HTTPException) as error:
            problems.append("{}: {}".format(endpoint, error))
    message = "no role credentials ({}). Check that the machine has an instance profile"
    raise Failure(message.format("; ".join(problems)), "outage")


def credentials_from(endpoint):
    # A proxy would answer with its own role, and see the token.
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(method, path, headers):
        with direct.open(urllib.request.Request(endpoint + path, headers=headers, method=method), timeout=3) as reply:
            return reply.read().decode()

    token = ask("PUT", "/latest/api/token", {"X-aws-ec2-metadata-token-ttl-seconds": "60"})
    session = {"X-aws-ec2-metadata-token": token}
    roles = "/latest/meta-data/iam/security-credentials/"
    document = json.loads(ask("GET", roles + ask("GET", roles, session).split()[0], session))
    return document["AccessKeyId"], document["SecretAccessKey"], document["Token"]


def sign(url, headers, body, credentials, region, service):
    """Returns the headers of a POST, with AWS Signature Version 4. Names in `headers` are lower case."""
    key_id, secret, token = credentials
    target = urllib.parse.urlsplit(url)
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    headers = {**headers, "host": target.netloc, "x-amz-date": now, "x-amz-security-token": token}
    names = sorted(headers)
    request = [
        "POST",
        urllib.parse.quote(target.path, safe="/~"),
        "",
        "".join("{}:{}\n".format(name, headers[name]) for name in names),
        ";".join(names),
        hashlib.sha256(body).hexdigest(),
    ]
    scope = [now[:8], region, service, "aws4_request"]
    statement = ["AWS4-HMAC-SHA256", now, "/".join(scope), hashlib.sha256("\n".join(request).encode()).hexdigest()]

    key = ("AWS4" + secret).encode()
    for part in scope:
        key = hmac.new(key, part.encode(), hashlib.sha256).digest()
    signature = hmac.new(key, "\n".join(statement).encode(), hashlib.sha256).hexdigest()
    headers["authorization"] = "AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}".format(
        key_id, "/".join(scope), ";".join(names), signature
    )
    return headers
