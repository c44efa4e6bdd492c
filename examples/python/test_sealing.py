import json
import unittest
from pathlib import Path

from sealing import first_key, key_id, unseal


class Sealing(unittest.TestCase):
    def test_vector(self) -> None:
        page = (Path(__file__).parent / "../../docs/sealing.md").read_text()
        vector = json.loads(page.split("```json")[1].split("```")[0])
        key = first_key(vector["key"])
        self.assertEqual(key_id(key), vector["kid"])
        self.assertEqual(unseal(vector["sealed"], key).decode(), vector["data"])
