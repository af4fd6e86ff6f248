#include "tests/simulation/view_model.h"

#include <algorithm>

namespace deltaq::simulation {
namespace {

std::vector<Record> FullImages(const Change& change) {
  if (!change.before) {
    return {{change.marked_new ? 'N' : ' ', *change.after}};
  }
  if (!change.after) {
    return {{'R', change.before->Negated()}};
  }
  return {{'X', change.before->Negated()}, {' ', *change.after}};
}

std::vector<Record> AfterImages(const Change& change) {
  return {change.after ? Record{' ', *change.after}
                       : Record{'D', *change.before}};
}

std::vector<Record> AdditiveImages(const Change& change,
                                   const v1::SourceView& view) {
  const auto stays = [&](const v1::Field& field) {
    return field.key_figure() ||
           change.before->Text(field) == change.after->Text(field);
  };
  if (change.before && change.after &&
      std::ranges::all_of(view.fields(), stays)) {
    Row difference = *change.after;
    difference.figure -= change.before->figure;
    return {{'A', difference}};
  }
  std::vector<Record> records = FullImages(change);
  for (Record& record : records) {
    record.mode = 'A';
  }
  return records;
}

std::string DeliveredLine(const Record& record, const v1::SourceView& view) {
  std::string line(record.mode == ' ' ? 0 : 1, record.mode);
  for (const v1::Field& field : view.fields()) {
    line += ",";
    // A delete image has only its key.
    if (record.mode != 'D' || field.key()) {
      line += record.row.Text(field);
    }
  }
  return line;
}

}  // namespace

v1::SubscribedSource Subscribed::ToWire(
    const v1::DataSource& definition) const {
  v1::SubscribedSource wire;
  wire.set_source(source);
  wire.set_images(form);
  for (const char role : fields) {
    if (const v1::Field* field = FindField(definition, role)) {
      wire.add_fields(field->name());
    }
  }
  *wire.mutable_selections() = filter->ToWire(definition);
  return wire;
}

bool Subscribed::Wants(char role) const {
  return fields.empty() || fields.find(role) != std::string::npos;
}

bool Subscribed::Receives(const v1::DataSource& definition, char role) const {
  const v1::Field* field = FindField(definition, role);
  return field != nullptr && !field->hidden() && Wants(role);
}

v1::ImageForm Subscribed::FormUnder(const v1::DataSource& definition) const {
  return form == v1::IMAGE_FORM_NATIVE ? ProcessOf(definition).form : form;
}

bool Subscribed::IsPossible(const v1::DataSource& definition,
                            bool has_state) const {
  const v1::ImageForm own_form = ProcessOf(definition).form;
  if (has_state || own_form == v1::IMAGE_FORM_FULL) {
    return true;
  }
  // After images do not tell when a row leaves a selection on C.
  return (form == v1::IMAGE_FORM_NATIVE || form == own_form) &&
         (own_form != v1::IMAGE_FORM_AFTER || !filter->Uses('C'));
}

v1::SourceView Subscribed::View(const v1::DataSource& definition) const {
  v1::SourceView view;
  view.set_source(source);
  view.set_process(definition.process());
  view.set_images(FormUnder(definition));
  view.set_whole_key(Wants('K'));
  std::string roles = fields;
  if (roles.empty()) {
    std::ranges::transform(definition.fields(), std::back_inserter(roles),
                           RoleOf);
  }
  for (const char role : roles) {
    if (Receives(definition, role)) {
      v1::Field& delivered = *view.add_fields() = *FindField(definition, role);
      // The server has set the signs already.
      delivered.set_inversion(false);
      // The roles are in the order in which a DataSource gains them.
      view.add_field_ids(1 + kRoles.find(role));
    }
  }
  return view;
}

std::vector<std::string> Subscribed::Deliver(const std::vector<Change>& changes,
                                             const v1::SourceView& view) const {
  std::vector<std::string> lines;
  for (Change change : changes) {
    // A row that enters the selection is an insert, and one that leaves it is a
    // deletion.
    if (change.before && !filter->passes(*change.before)) {
      change.before.reset();
      change.marked_new = true;
    }
    if (change.after && !filter->passes(*change.after)) {
      change.after.reset();
    }
    if (!change.before && !change.after) {
      continue;
    }
    for (const Record& record : view.images() == v1::IMAGE_FORM_FULL
                                    ? FullImages(change)
                                : view.images() == v1::IMAGE_FORM_AFTER
                                    ? AfterImages(change)
                                    : AdditiveImages(change, view)) {
      lines.push_back(DeliveredLine(record, view));
    }
  }
  return lines;
}

bool Part::StartsAnew(const Part* held) const {
  if (held == nullptr || held->model != model || held->reloads != reloads) {
    return true;
  }
  // Sums do not tell which rows exist. And changes that were pushed as after
  // images, before there was a state, have no other form.
  const v1::ImageForm old_form = held->subscribed.FormUnder(*definition);
  return old_form != subscribed.FormUnder(*definition) &&
         (old_form == v1::IMAGE_FORM_ADDITIVE ||
          (old_form == v1::IMAGE_FORM_AFTER &&
           ProcessOf(*definition).form == v1::IMAGE_FORM_AFTER));
}

bool Part::NeedsEarlierRows(const Part* held) const {
  if (StartsAnew(held) || held->subscribed.filter != subscribed.filter) {
    return true;
  }
  return std::ranges::any_of(kRoles, [&](char role) {
    const v1::Field* old = FindField(*held->definition, role);
    if (old == nullptr || !subscribed.Receives(*definition, role)) {
      return false;
    }
    // A target cannot know how the server spells a decimal as text.
    const std::string& type = FindField(*definition, role)->type();
    return !held->subscribed.Receives(*held->definition, role) ||
           (type != old->type() && type.starts_with("text") &&
            PlacesOf(type) != 0);
  });
}

const Part* FindPart(const std::vector<Part>& parts,
                     const std::string& source) {
  const auto found = std::ranges::find_if(parts, [&](const Part& part) {
    return part.subscribed.source == source;
  });
  return found == parts.end() ? nullptr : &*found;
}

}  // namespace deltaq::simulation
