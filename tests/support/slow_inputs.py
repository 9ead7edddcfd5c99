"""A transfer plugin that takes as many seconds as the slot's `Fetch` says, or else the URL."""

import sys

PLUGIN = f"""\
#!{sys.executable} -IS
import os, re, sys, time
if sys.argv[1] == "-classad":
    print('PluginType = "FileTransfer"\\nSupportedMethods = "slow"\\nMultipleFileSupport = true')
    sys.exit()
files = dict(zip(sys.argv[1::2], sys.argv[2::2]))
asked = dict(re.findall(r'(\\w+) = "(.*?)"', open(files["-infile"]).read()))
own = re.findall(r'(?m)^Fetch = "(\\d+)"', open(os.environ["_CONDOR_MACHINE_AD"]).read())
time.sleep(int(own[0] if own else asked["Url"].split("/")[2]))
open(asked["LocalFileName"], "w").close()
with open(files["-outfile"], "w") as result:
    print('[ TransferSuccess = true; TransferFileName = "input"; TransferProtocol = "slow";'
          ' TransferUrl = "%s" ]' % asked["Url"], file=result)
"""
NEVER = {"Fetch": "100000"}


def config(folder):
    (plugin := folder / "slow_plugin").write_text(PLUGIN)
    plugin.chmod(0o755)
    return f"\nENABLE_URL_TRANSFERS = true\nFILETRANSFER_PLUGINS = {plugin}\n"


def submit_lines(seconds=0):
    return f"should_transfer_files = yes\ntransfer_input_files = slow://{seconds}/input"
