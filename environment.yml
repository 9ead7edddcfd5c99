# Python, Valkey and dagwarden, with no root:  micromamba create -y -f environment.yml
name: dagwarden
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12 # HTCondor's wheels come late for the newest Python
  - valkey-server
  - pip
  - pip:
      - apprise # for notices by chat
      - . # this folder; or a wheel's full path, or git+URL
