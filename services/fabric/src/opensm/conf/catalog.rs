//! The settings of OpenSM, and of NVIDIA's SM, that Weft does not apply, and why.

use super::Verdict;
use crate::opensm::words::{nearest, number};

/// Features that Weft lacks: the settings, the values that leave the feature off, and what is lost otherwise.
#[rustfmt::skip]
const FEATURES: &[(&str, &str, &str)] = &[
    ("virt_enabled", "0 1", "running virtual ports keep their LIDs, but no other comes up or gets a partition"),
    ("sm_assigned_guid", "0", "the alias GUIDs that Weft makes up have 0 in that byte"),
    ("sharp_enabled", "0 1", "SHARP is not turned on in switches"),
    ("congestion_control mlnx_congestion_control", "FALSE 0 1", "congestion control is not configured"),
    ("perfmgr", "FALSE", "Weft reads the counters by its own settings; see --counter-interval"),
    ("event_plugin_name plugin_name", "", "plugins are not loaded"),
    ("cc_key_enable vs_key_enable n2n_key_enable", "0 1", "keys other than M_Key are not set"),
    ("max_op_vls_ca max_op_vls_sw max_op_vls_rtr", "0", "max_op_vls holds for every type of port"),
    ("max_neighbor_mtu", "0 5", "links get their largest MTU, unless it is limited port by port"),
    ("fdr10", "0 1 255", "FDR10 is left as each port has it"),
    ("mepi_enabled_speeds", "1", "FDR10 is left as each port has it"),
    ("lids_per_rtr", "0", "routers get LIDs as adapters do"),
    ("master_sm_priority", "0", "the priority does not rise on becoming master"),
    ("master_sm_lid", "0", "the master's LID is its port's; pin that instead"),
    ("enable_sm_port_failover", "FALSE", "a worker uses one port; run a worker for each"),
    ("allowed_sm_guids", "", "any SM with the SM_Key takes part in the election"),
    ("ignore_other_sm", "FALSE", "Weft yields to an SM of higher priority"),
    ("sm_inactive", "FALSE", "Weft starts active; see `weft pause`"),
    ("standalone", "1 2", "Weft manages the whole fabric"),
    ("honor_guid2lid_file", "FALSE", "a running port keeps its LID, and the file counts only through --guid2lid"),
    ("reassign_lids", "FALSE", "ports keep the LIDs that they have"),
    ("sweep_on_trap", "TRUE", "a trap always makes Weft look"),
    ("keep_pkey_indexes", "TRUE", "P_Keys always keep their indexes"),
    ("use_mfttop", "TRUE", "MulticastFDBTop is set on each switch that has it"),
    ("no_clients_rereg", "FALSE", "hosts are asked to register again with a new master"),
    ("client_rereg_mode", "1 2", "hosts are asked to register again with a new master"),
    ("reports", "1 2", "subscribers get their reports"),
    ("disable_multicast", "FALSE", "multicast is always on"),
    ("babbling_port_policy", "FALSE", "a port that floods traps is reported, not disabled"),
    ("hm_ca_reboot_action hm_sw_reboot_action hm_ca_unresponsive_action hm_sw_unresponsive_action hm_ca_noisy_action \
      hm_sw_noisy_action hm_ca_seterr_action hm_sw_seterr_action hm_ca_flapping_action hm_sw_flapping_action \
      hm_ca_illegal_action hm_sw_illegal_action", "ignore report",
     "Weft judges links by its own rules, and isolates no node by this one; see `weft health` and `weft drain`"),
    ("mcgroup_join_validation ipoib_mcgroup_creation_validation", "TRUE", "joins are always checked"),
    ("default_mcg_mtu default_mcg_rate", "0", "give mtu= and rate= in the partitions file instead"),
    ("override_create_mcg_sl", "255", "a group has the service level that its creator asks for"),
    ("consolidate_ipv4_mask", "0xffffffff", "each IPv4 group has an MLID of its own"),
    ("enable_quirks", "FALSE", "paths give the links' own MTU, to the oldest adapters too"),
    ("sa_enhanced_trust_model", "FALSE", "the SA keeps hosts to their partitions and own ports, but lets them list what they can see"),
    ("sa_pr_full_world_queries_allowed", "TRUE", "a host may ask for all paths that it can see, up to the SA's limit"),
    ("sa_rate_threshold", "0", "the SA has its own limits for each requester"),
    ("service_name2key_map_file", "", "service names are not bound to keys"),
    ("sa_db_file", "", "the SA's records are not imported; hosts register again"),
    ("enhanced_qos_policy_file", "", "rate limits are not configured"),
    ("tenants_policy_enabled router_policy_enabled fast_recovery_enabled rtr_aguid_enable \
      support_mlnx_enhanced_link", "FALSE 0", "Weft has no such feature"),
    ("topo_config_enabled", "FALSE 0", "import the plan with `weft expected import`; no port is disabled for it"),
    ("device_configuration_file verbose_bypass_policy_file hm_ports_health_policy_file held_back_sw_file", "",
     "the file is not read"),
    ("port_prof_ignore_file hop_weights_file dimn_ports_file port_search_ordering_file lid_matrix_dump_file \
      cn_guid_file io_guid_file ids_guid_file guid_routing_order_file pgrp_policy_file topo_policy_file \
      rch_policy_file pqft_structure", "", "routing does not take it into account"),
    ("scatter_ports port_shifting port_profile_switch_nodes quasi_ftree_indexing max_reverse_hops routing_flags \
      updn_lid_tracking_mode offsweep_balancing_enabled multicast_optimization", "FALSE 0",
     "Weft's engines spread routes by their own rules"),
    ("adv_routing_engine", "none auto", "there is no adaptive routing"),
    ("shield_mode", "0 3", "switches do not route around a failed link themselves; Weft repairs the routes"),
    ("avoid_throttled_links", "FALSE", "a slow link is reported, and used until it is drained"),
    ("mc_primary_root_guid mc_secondary_root_guid mc_roots_file", "0", "Weft picks the roots of multicast trees"),
];

/// Settings that mean nothing to Weft whatever their value. A final `*` stands for any ending.
#[rustfmt::skip]
const IRRELEVANT: &[(&str, &str)] = &[
    ("log_* force_log_flush accum_log_file per_module_logging_file syslog_log_flags dump_* osm_* console* daemon \
      enable_crashd enable_performance_logging exit_on_fatal ftree_ca_order_dump_file enable_subnet_lst \
      subnet_lst_file activity_report_subjects suppress_sl2vl_mad_status_errors",
     "it concerns OpenSM's own process and logs"),
    ("single_thread smp_threads gmp_* routing_threads_num max_threads_per_core max_msg_fifo_* max_wire_smps2 \
      max_wire_smps_per_device max_smps_timeout long_transaction_timeout use_optimized_* max_sa_reports_* \
      enable_queries_during_routing validate_smps max_alt_dr_path_retries",
     "Weft paces and queues its work in its own way"),
    ("force_heavy_sweep* max_seq_redisc sweep_every_hup_signal use_ucast_cache enable_inc_mc_routing get_mft_tables",
     "Weft reads and writes only what changed"),
    ("sminfo_polling_timeout polling_retry_number", "Weft watches the master in its own way"),
    ("fsync_high_avail_files sa_db_dump* sm_db_dump load_inform_info_from_sadb m_key_lookup",
     "LIDs, keys and the SA's records are kept in the store"),
    ("drop_event_subscriptions drop_unreachable_event_subscriptions drop_subscr_on_report_fail",
     "a port's subscriptions end when it leaves the fabric, and its services when their leases do"),
    ("sa_check_sgid_spoofing", "the SA knows a requester by its LID, and never by the GID that it claims"),
    ("connect_roots calculate_missing_routes", "Weft always routes between all ports"),
    ("do_mesh_analysis lash_* nue_* guid_routing_order_no_scatter torus_config \
      max_cas_on_spine find_roots_color_algorithm dfp_* offsweep_balancing_* updn_* \
      use_scatter_for_switch_lid max_topologies_per_sw auto_join_hca_wo_topo improved_lmc_path_distribution \
      dor_hyper_cube_mode enable_vl_packing", "it tunes a routing engine of OpenSM's"),
    ("hm_*", "Weft reports unhealthy links by its own rules"),
    ("port_speed_change_action port_ext_speed* port_mepi_speed_change_action port_mtu_change_action \
      port_vl_change_action port_ame_bit_change_action allow_sm_port_reset",
     "Weft restarts a link only for an operator's change"),
    ("ar_* enable_ar_by_device_cap cache_ar_group_id pfrn_* hbf_* \
      adaptive_timeout_sl_mask", "it tunes adaptive routing; see routing_engine"),
    ("virt_* enable_virt_rec_ext aguid_* sm_assign_guid_func rereg_on_guid_migr \
      additional_gi_supporting_devices disable_default_gi_support", "it tunes virtual ports, which Weft lacks"),
    ("perfmgr_* event_db_dump_file event_plugin_options cc_* congestion_control_policy_file ppcc_algo_dir vs_* n2n_* \
      key_mgr_seed sa_etm_* rtr_* router_policy_file tenants_policy_file topo_config_file fast_recovery_conf_file \
      enhanced_qos_vport0_unlimit_default_rl mlnx_enhanced_link_enable",
     "it tunes a feature that another setting turns on"),
    ("support_mepi_speeds mepi_* additional_mepi_force_devices suppress_mc_pkey_traps",
     "Weft leaves this as each port has it"),
];

/// The values that leave the feature off, and what is lost otherwise.
fn feature(key: &str) -> Option<(&'static str, &'static str)> {
    let found = FEATURES.iter().find(|(keys, ..)| keys.split(' ').any(|known| known == key));
    found.map(|&(_, off, loss)| (off, loss))
}

fn irrelevance(key: &str) -> Option<&'static str> {
    let covers =
        |pattern: &str| pattern.strip_suffix('*').map_or(pattern == key, |start| key.starts_with(start));
    IRRELEVANT.iter().find(|(patterns, _)| patterns.split(' ').any(covers)).map(|&(_, reason)| reason)
}

/// Whether it means nothing to Weft, whatever its value.
pub(super) fn is_irrelevant(key: &str) -> bool {
    feature(key).is_none() && irrelevance(key).is_some()
}

/// `value` is empty where the setting is unset. `applied` are further keys to suggest for a misspelt one.
pub(super) fn judge(key: &str, value: &str, applied: &[&'static str]) -> (Verdict, String) {
    if let Some((off, loss)) = feature(key) {
        let same = |off: &str| {
            off.eq_ignore_ascii_case(value)
                || number::<u64>(off).is_some_and(|off| number(value) == Some(off))
        };
        return if value.is_empty() || off.split(' ').any(same) {
            (Verdict::Irrelevant, "with this value it asks for nothing more than Weft does".to_owned())
        } else {
            (Verdict::Unsupported, loss.to_owned())
        };
    }
    if let Some(reason) = irrelevance(key) {
        return (Verdict::Irrelevant, reason.to_owned());
    }
    let known = FEATURES.iter().flat_map(|(keys, ..)| keys.split(' ')).chain(applied.iter().copied());
    let hint = nearest(key, known).map(|near| format!("; did you mean {near}?")).unwrap_or_default();
    (Verdict::Unsupported, format!("Weft does not know this setting{hint}"))
}
