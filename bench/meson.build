workload = executable('workload', 'workload.c', dependencies: meanflow_dep)
executable('wrong_tangents', 'wrong_tangents.c', dependencies: dualtape_dep)
executable('op_workload', 'op_workload.c', dependencies: ad_dep)
executable('generator', 'generator.c', dependencies: meanflow_dep)
