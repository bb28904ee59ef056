PYTHON ?= python$(shell cat .python-version)
MOTIONVAE_DATA ?= ../shared/data
export MOTIONVAE_DATA
BIN := .venv/bin
ACCAD := $(if $(wildcard $(MOTIONVAE_DATA)/mocap/accad),$(MOTIONVAE_DATA)/mocap/accad,accad)
HERO := build/hero
# The bundled character's mocap, beside ACCAD's first actor: a jog, styles, and actions.
MOCAP := $(MOTIONVAE_DATA)/mocap
MALE2 := $(MOCAP)/accad_more/male2/Male2_
JOG := $(foreach take,17 18 19 20 21 22,$(MOCAP)/cmu/35_$(take).bvh) \
	$(foreach take,1 2 4 5,$(wildcard $(MALE2)C$(take)_*)) \
	$(foreach take,35 36 37 38 39 40 41 42 43 44 51 52 53 54 55 56,$(MOCAP)/cmu/16_$(take).bvh)
STYLES := $(addprefix $(MOCAP)/100style_more/,Angry Aeroplane Chicken KarateChop) \
	$(MOCAP)/100style/angry_reference.bvh $(addprefix $(MOCAP)/cmu_more/,sneak zombie)
ACTIONS := $(addprefix $(MOCAP)/cmu_more/,jump/16_03.amc running_jump/127_26.amc) \
	$(foreach take,B17_WalkToHopToWalk G2_FrontKick E4_CrossRight D7_WalkToBow D9_Victory1,$(MALE2)$(take).bvh)
CREDIT := Open Motion Project by ACCAD, The Ohio State University (CC BY 3.0); \
	100STYLE by Ian Mason, Sebastian Starke and Taku Komura (CC BY 4.0); \
	mocap.cs.cmu.edu, created with funding from NSF EIA-0196217
SOURCES := $(ACCAD) $(JOG) $(STYLES) $(ACTIONS) --tags docs/bundle_tags.csv --credit "$(CREDIT)"
# Made once for everyone, it trains longer than a build. The seed was the best of three.
LONGER := --steps 1600 --controller-steps 1500 --style-steps 400 --seed 2

.PHONY: demo test lint wheel versions bundle benchmarks fuzz kill

demo: .venv/installed
	$(BIN)/motionvae play

test: .venv/installed
	$(BIN)/pytest -q -n 2

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs a wheel, and then the repository by git URL, in clean environments, and uses each.
wheel: .venv/installed
	bash tests/installs.sh

# Checks that every dependency has a wheel on every platform.
versions: .venv/installed
	$(BIN)/pip install -q uv
	bash tests/versions.sh

# Retrains the bundled character and all its controllers, and redraws its pictures.
# The data set is kept to measure it by.
bundle: .venv/installed
	$(BIN)/motionvae import $(SOURCES) -o $(HERO).h5 --overwrite
	$(BIN)/motionvae build $(SOURCES) -o $(HERO) $(LONGER) --overwrite
	for task in target path maze; do \
		$(BIN)/motionvae train-controller $(HERO) --task $$task --overwrite || exit; done
	rm -rf motionvae/bundled
	mkdir motionvae/bundled
	cp -r $(addprefix $(HERO)/,character.json weights-* controllers styles actions) motionvae/bundled
	$(BIN)/motionvae play --commands docs/images/hero.csv --scene course --seconds 11 \
		--record docs/images/hero.gif --overwrite
	$(BIN)/python -m benchmarks pictures

benchmarks: .venv/installed
	$(BIN)/pip install -q -c constraints.txt -e ".[benchmarks]"
	$(BIN)/python -m benchmarks $(SUITES)

fuzz: .venv/installed
	$(BIN)/pip install -q -c constraints.txt atheris
	for parser in bvh amc txt npz fbx glb csv tags obj idx; do $(BIN)/python tests/stress/fuzz.py $$parser || exit; done

kill: .venv/installed
	$(BIN)/python tests/stress/kill.py

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e ".[viewer,dev]"
	touch $@
