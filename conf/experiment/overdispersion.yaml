# @package _global_
study: overdispersion
replications: 10000
