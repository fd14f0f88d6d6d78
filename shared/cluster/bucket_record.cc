#include "shared/cluster/bucket_record.h"

#include <nlohmann/json.hpp>

#include <list>

#include "shared/archive/archive.h"
#include "shared/base/outcome.h"
#include "shared/base/printed_command.h"
#include "shared/base/random.h"
#include "shared/bucket/swap_probe.h"
#include "shared/cluster/record_json.h"

namespace redoubt {
namespace {

const std::string kRecordsFolder = "failover";

struct ProbedBucket {
  const BucketOptions options;
  std::mutex mutex;  // Held during a probe, and so not shared with other buckets.
  BucketFitness fitness;
  Instant stands_until;
};

BucketFitness Probe(const BucketOptions& options) {
  try {
    const auto flaw = FindFlawInSwaps(*OpenBucket(options, std::make_shared<Cancellation>()), kRecordsFolder);
    if (!flaw) return {};
    return {
        Error(
            Fault::kRefused,
            fmt::format("{} cannot choose the primary, since its conditional writes do not hold: {}",
                        options.url, *flaw),
            "use a store that honours If-Match and If-None-Match, or --etcd in place of --failover archive"),
        true};
  } catch (const Error& error) {
    return {error};
  }
}

}  // namespace

BucketFitness ProbeBucket(const BucketOptions& options) {
  static auto* const all = new Guarded<std::list<ProbedBucket>>;
  ProbedBucket& probed = *all->Update([&](std::list<ProbedBucket>& known) {
    const auto found = std::ranges::find(known, options, &ProbedBucket::options);
    return found != known.end() ? &*found : &known.emplace_back(options);
  });
  const std::lock_guard lock(probed.mutex);
  if (Now() < probed.stands_until) return probed.fitness;
  probed.fitness = Probe(options);
  probed.stands_until =
      !probed.fitness.obstacle ? Instant::max() : Now() + (probed.fitness.is_unfit ? 60s : 1s);
  return probed.fitness;
}

BucketRecord::BucketRecord(ArchiveOptions options, std::uint64_t group_id, std::string node)
    : options_(std::move(options)),
      group_id_(group_id),
      node_(std::move(node)),
      name_(IdText(group_id)),
      bucket_(OpenBucket(options_.bucket, std::make_shared<Cancellation>())) {}

void BucketRecord::Read() {
  const TaggedObject object = bucket_->GetLatest(kRecordsFolder, name_).value_or(TaggedObject());
  if (object.tag == state_.stored && state_.record) return;
  const EncryptionKeys keys(options_.key);
  std::string text;
  // A damaged one is rebuilt like a missing one.
  std::ignore = LossIn([&] { text = keys.Unseal(name_, object.bytes, options_.bucket.url + '/' + name_); });
  state_ = {.stored = object.tag, .record = DecodeLeaderRecord(group_id_, text)};
  if (!state_.record) return;
  const nlohmann::json marks = nlohmann::json::parse(text);
  state_.record->ttl = std::chrono::seconds(marks.value("lease_seconds", 0));
  state_.challenged = marks.value("challenged", false);
  state_.paused = marks.value("paused", false);
}

bool BucketRecord::Write(const LeaderRecord& record, bool challenged, bool paused) {
  nlohmann::json text = nlohmann::json::parse(EncodeLeaderRecord(group_id_, record));
  text.update({{"challenged", challenged},
               {"paused", paused},
               {"lease_seconds", record.ttl / 1s},
               {"write", IdText(RandomId())}});
  const EncryptionKeys keys(options_.key);
  const std::optional<std::string> tag =
      bucket_->Swap(kRecordsFolder, name_, state_.stored, keys.Seal(name_, text.dump()));
  if (!tag) return Read(), false;
  state_ = {.stored = *tag, .record = record, .challenged = challenged, .paused = paused};
  keys_mark_ = keys.Mark();
  return true;
}

ArbiterReply BucketRecord::Exchange(const ArbiterRequest& request, const Copy& first) {
  using enum ArbiterRequest::Kind;
  if (const std::optional<Error> obstacle = ProbeBucket(options_.bucket).obstacle) throw Error(*obstacle);
  const std::lock_guard lock(mutex_);
  const bool writes = request.kind != kRead && request.expected == state_.stored;
  const bool swapped = writes && Write(request.record, request.kind == kChallenge, state_.paused);
  if (!writes) Read();
  // A record may stand for years, and must not keep an old key in use.
  if (!writes && keys_mark_ && state_.record && state_.record->leader == node_ && !state_.challenged &&
      EncryptionKeys(options_.key).Mark() != keys_mark_)
    Write(*state_.record, false, state_.paused);
  state_.unrelated = !state_.record && HasNamesake(first);
  return {.swapped = swapped, .state = state_};
}

bool BucketRecord::HasNamesake(const Copy& first) const {
  const std::vector<ArchivePlace> places = ListPlaces(*bucket_, first.name);
  return !places.empty() && !std::ranges::contains(places, first.database_id, &ArchivePlace::database_id);
}

// The new version makes the other nodes read it.
std::optional<std::uint64_t> BucketRecord::SetPaused(bool paused) {
  constexpr int kTriesMax = 10;
  const std::lock_guard lock(mutex_);
  Read();
  for (int tries = 0; tries < kTriesMax && state_.record; ++tries) {
    LeaderRecord record = *state_.record;
    ++record.version;
    if (Write(record, state_.challenged, paused)) return record.version;
  }
  throw Error(Fault::kFailed, fmt::format("{} has no steady record of this database", options_.bucket.url),
              "see " + StatusCommandFor());
}

std::string BucketRecord::AdviceOnNamesake(const std::string& /*database*/) const {
  return fmt::format(
      "{} holds another database of this name; if this node lost its data, stop it and move the file and its "
      "data directory away, and the next start restores them; if both are wanted, give this one a new "
      "--archive",
      Mention(options_.bucket.url));
}

}  // namespace redoubt
