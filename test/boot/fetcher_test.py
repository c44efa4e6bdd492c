"""What a boot cannot show in reasonable time: how long the fetcher waits, and where it looks for its role."""

import http.server
import json
import os
import socket
import threading
import unittest
from unittest import mock

import fetcher


class Clock:
    def __init__(self):
        self.now = 0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


class Waiting(unittest.TestCase):
    def setUp(self):
        self.clock = Clock()
        patch = mock.patch.object(fetcher, "time", self.clock)
        patch.start()
        self.addCleanup(patch.stop)

    def seconds_until_it_gives_up(self, kind_now):
        def read(_name):
            raise fetcher.Failure("no", kind_now())

        started = self.clock.now
        with self.assertRaises(fetcher.Failure):
            fetcher.retry(read, "chunk", fetcher.READ_PATIENCE)
        return self.clock.now - started

    def test_each_kind_of_failure_has_its_documented_wait(self):
        for kind, seconds in [("outage", 300), ("refused", 120), ("missing", 15)]:
            self.assertAlmostEqual(self.seconds_until_it_gives_up(lambda: kind), seconds + 5, delta=5)

    def test_a_late_network_leaves_the_full_wait_for_a_policy(self):
        seconds = self.seconds_until_it_gives_up(lambda: "outage" if self.clock.now < 200 else "refused")
        self.assertGreaterEqual(seconds, 320)

    def test_slow_deletes_do_not_hold_up_the_boot(self):
        client = mock.Mock(delete=lambda _name: self.clock.sleep(1))
        fetcher.delete_chunks(client, ["chunk"] * 128)
        self.assertAlmostEqual(self.clock.now, 30, delta=1)


class Metadata(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        role = json.dumps({"AccessKeyId": "id", "SecretAccessKey": "secret", "Token": "token"})
        self.send_response(200)
        self.end_headers()
        self.wfile.write((role if self.path.endswith("/nodes") else "nodes").encode())

    do_PUT = do_GET


class Ipv6Server(http.server.HTTPServer):
    address_family = socket.AF_INET6


class FindingTheRole(unittest.TestCase):
    def setUp(self):
        # Bound and not listening, so it refuses every connection.
        closed = socket.socket()
        closed.bind(("127.0.0.1", 0))
        self.addCleanup(closed.close)
        self.unreachable = "http://127.0.0.1:{}".format(closed.getsockname()[1])

    def test_the_standard_variable_replaces_the_default_addresses(self):
        with mock.patch.dict(os.environ, AWS_EC2_METADATA_SERVICE_ENDPOINT=self.unreachable):
            self.assertEqual(fetcher.metadata_endpoints(), [self.unreachable])

    def test_ipv6_is_used_when_ipv4_does_not_answer(self):
        server = Ipv6Server(("::1", 0), Metadata)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        endpoints = [self.unreachable, "http://[::1]:{}/".format(server.server_port)]
        with mock.patch.object(fetcher, "metadata_endpoints", lambda: endpoints):
            self.assertEqual(fetcher.role_credentials(), ("id", "secret", "token"))

    def test_no_role_is_an_outage_that_names_the_way_out(self):
        with mock.patch.object(fetcher, "metadata_endpoints", lambda: [self.unreachable]):
            with self.assertRaisesRegex(fetcher.Failure, "instance profile") as raised:
                fetcher.role_credentials()
        self.assertEqual(raised.exception.kind, "outage")
