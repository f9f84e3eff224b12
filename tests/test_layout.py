import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions

import constructs
import grimp
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

# Each package, and the extra whose libraries it may use.
PACKAGES = {
    "sagekeel": None,
    "sagekeel_nginx": None,
    "sagekeel_cdk": "cdk",
    "sagekeel_harness": "local",
    "sagekeel_cli": "local",
}


def test_the_constructs_folder_does_not_hide_cdks_package(root):
    assert not (root / "constructs/__init__.py").exists()
    assert hasattr(constructs, "Construct")


def test_no_files_import_each_other_in_a_circle():
    # Lazy imports, and those for type checking, count too.
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(imports) > 100
    TopologicalSorter(imports).prepare()  # Its CycleError lists the files.


def test_every_imported_library_is_declared(root):
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    providers = packages_distributions()
    graph = grimp.build_graph(*PACKAGES, include_external_packages=True, cache_dir=None)
    libraries = {name for name in graph.modules if "." not in name}
    undeclared = []
    for library in libraries - sys.stdlib_module_names - set(PACKAGES):
        distributions = {canonicalize_name(name) for name in providers.get(library, [])}
        for module in graph.find_modules_that_directly_import(library):
            extra = extras.get(PACKAGES[module.partition(".")[0]], [])
            declared = {Requirement(text).name for text in project["dependencies"] + extra}
            if distributions.isdisjoint(declared):
                undeclared.append((module, library))
    assert undeclared == []
