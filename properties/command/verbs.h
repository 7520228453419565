// Each gives the exit status, and throws UsageError or EnvironmentError. Input is checked before
// the subject is loaded, which can take seconds.
#pragma once

#include "properties/command/command.h"
#include "properties/command/invocation.h"
#include "properties/command/options.h"
#include "properties/engine/search/search.h"

namespace hookproof {

int check_subject(const Options& options, const CatalogueEntry& subject);
int replay_files(const Options& options, const CatalogueEntry& subject);
int shrink_file(const Options& options, const CatalogueEntry& subject);
int export_file(const Options& options, const CatalogueEntry& subject);
int promote_finding(const Options& options);

// These are in fuzz/.
int run_campaign(const Options& options, const CatalogueEntry& subject);
int report_campaign(const Options& options);
int minimise_campaign(const Options& options, const CatalogueEntry& subject);
/// Throws UsageError if `options.out` cannot take that campaign. For minimise, it gives the options
/// of the one that is there.
Options campaign_options(Options options, const std::string& default_subject);
/// Runs the shards of an exhaustive search. The findings are as the cluster's workers described
/// them.
SearchResult search_on_cluster(Invocation& invocation);

}  // namespace hookproof
