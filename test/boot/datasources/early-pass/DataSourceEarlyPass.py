"""A datasource that treats user data as the one on CAPA's Ubuntu images does, in its older and stricter version.

Before cloud-init has settled on it, it expands the user data, logs it and runs its boothooks. It then needs a template
that a boothook wrote, which becomes part of the system's settings and replaces the raw user data.
"""

import logging
import pathlib

from cloudinit import handlers, helpers, settings, sources
from cloudinit.handlers import boot_hook, jinja_template
from cloudinit.sources.DataSourceEc2 import DataSourceEc2

TEMPLATE = pathlib.Path("/etc/secret-userdata.txt")
RENDERED = pathlib.Path("/etc/cloud/cloud.cfg.d/99_kubeadm_bootstrap.cfg")


class ClippedBoothooks(boot_hook.BootHookPartHandler):
    def _write_part(self, script, name):
        return super()._write_part("#".join([script[:-1], script[-1:]]), name)


class DataSourceEarlyPass(DataSourceEc2):
    def _get_data(self):
        if not DataSourceEc2._get_data(self):
            return False
        message = self.get_userdata(apply_filter=True)
        logging.getLogger(__name__).info("Expanded user data: %s", message)
        self.persist_instance_data()
        self.run_boothooks(message)

        facts = self.paths.get_runpath("instance_data_sensitive")
        self.userdata_raw = jinja_template.render_jinja_payload_from_file(TEMPLATE.read_text(), TEMPLATE.name, facts)
        RENDERED.write_text(self.userdata_raw)
        return True

    def run_boothooks(self, message):
        """Part handlers are met on the way, and cannot be imported yet."""
        self.paths.datasource = self
        known = helpers.ContentHandlers()
        known.register(ClippedBoothooks(self.paths, self))
        state = dict(handlers=known, handlerdir=self.paths.get_ipath("handlers"), handlercount=0, excluded=[])
        handlers.walk(message, handlers.walker_callback, dict(state, data=None, frequency=settings.PER_ALWAYS))


def get_datasource_list(depends):
    return [DataSourceEarlyPass] if sources.DEP_NETWORK in depends else []
