package migrate

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/uabridge/uabridge/bridge/config/internal/input"
	"github.com/uabridge/uabridge/bridge/config/internal/table"
	"github.com/uabridge/uabridge/bridge/config/tagfile"
)

func kepwareNode(tag string) string { return "ns=2;s=" + tag }

// readKepware leaves addresses, types and scaling alone: the server goes on applying those.
func (r *Result) readKepware(t *table.Table) error {
	device := r.options.Device
	if device == "" {
		return ErrNeedDevice
	}
	if parts := strings.Split(device, "."); len(parts) < 2 || slices.Contains(parts, "") {
		return fmt.Errorf("the device %q must be CHANNEL.DEVICE, as in Kepware's tree, such as Press.PLC1", device)
	}
	name, rate := column(t, "Tag Name"), column(t, "Scan Rate")
	description, unit := column(t, "Description"), column(t, "Eng Units")
	for row := range r.tagRows(t, name, column(t, "Address")) {
		r.list.add(row.Line, tagfile.Row{
			Node: kepwareNode(device + "." + name(row)), Name: name(row),
			Interval: withUnit(ungrouped(rate(row)), "ms"), Comment: strings.TrimSpace(description(row) + " " + unit(row)),
		})
	}
	return nil
}

var grouped = regexp.MustCompile(`^\d{1,3}([.,'\pZ]\d{3})+$`)

// ungrouped takes a spreadsheet's thousands marks out of what must be a whole number.
func ungrouped(cell string) string {
	if !grouped.MatchString(cell) {
		return cell
	}
	return strings.Join(strings.FieldsFunc(cell, func(r rune) bool { return r < '0' || r > '9' }), "")
}

// readIoTItems reads what an agent of the IoT Gateway publishes. Its items name their channel and device.
func (r *Result) readIoTItems(t *table.Table) {
	tag, rate, enabled, deadband := column(t, "Server Tag"), column(t, "Scan Rate"), column(t, "Enabled"), column(t, "Deadband")
	var relative []int
	for row := range r.tagRows(t, tag, tag) {
		if !strings.Contains(tag(row), ".") {
			r.leaveOut(row.Line, "%.80s is no tag: one starts with its channel and device, as in Press.PLC1.Force", tag(row))
			continue
		}
		if isFalse(enabled(row)) {
			r.leaveOut(row.Line, "%.80s is disabled", tag(row))
			continue
		}
		if strings.Trim(deadband(row), "0.,% ") != "" {
			relative = append(relative, row.Line)
		}
		r.list.add(row.Line, tagfile.Row{Node: kepwareNode(tag(row)), Name: tag(row), Interval: withUnit(ungrouped(rate(row)), "ms")})
	}
	if relative != nil {
		r.note(relative[0], "not carried over: deadbands in percent (%d). Give those tags a deadband in their own unit", len(relative))
	}
}

// kepwareObject is any level of a project: a channel, a device, a group or a tag. The rest of a project
// has passwords, and is never looked at.
type kepwareObject struct {
	Name        string          `json:"common.ALLTYPES_NAME"`
	Description string          `json:"common.ALLTYPES_DESCRIPTION"`
	ScanRate    json.RawMessage `json:"servermain.TAG_SCAN_RATE_MILLISECONDS"`
	Unit        string          `json:"servermain.TAG_SCALING_UNITS"`

	Devices []kepwareObject `json:"devices"`
	Groups  []kepwareObject `json:"tag_groups"`
	Tags    []kepwareObject `json:"tags"`
}

type kepwareProject struct {
	Channels []kepwareObject `json:"channels"`
	Advanced json.RawMessage `json:"_advancedtags"`
	Gateway  json.RawMessage `json:"_iot_gateway"`
}

var (
	someAdvancedTag = regexp.MustCompile(`_tags"\s*:\s*\[\s*\{`)
	someIoTItem     = regexp.MustCompile(`"iot_items"\s*:\s*\[\s*\{`)
)

// readKepwareProject names the tags as a device's own export would, unless there are several devices.
func (r *Result) readKepwareProject(text string) error {
	project, err := parseKepwareProject(text)
	if err != nil {
		return err
	}
	r.list = r.newTagSet()
	var devices []kepwareObject
	for _, channel := range project.Channels {
		for _, device := range channel.Devices {
			device.Name = channel.Name + "." + device.Name
			devices = append(devices, device)
		}
	}
	if wanted := r.options.Device; wanted != "" {
		at := slices.IndexFunc(devices, func(d kepwareObject) bool { return strings.EqualFold(d.Name, wanted) })
		if at < 0 && devices != nil {
			return fmt.Errorf("the project has no device %q: name one as CHANNEL.DEVICE, such as %.80s", wanted, devices[0].Name)
		}
		devices, project = devices[max(at, 0):at+1], kepwareProject{}
	}
	for _, device := range devices {
		unnamed := 0
		if len(devices) == 1 {
			unnamed = len(device.Name) + 1
		}
		if len(device.Tags)+len(device.Groups) == 0 {
			r.note(0, "the device %.80s has no tags: add those that clients name by their address by hand", device.Name)
		}
		if err := r.addKepwareTags(device, device.Name, unnamed); err != nil {
			return err
		}
	}
	if someAdvancedTag.Match(project.Advanced) {
		r.leaveOut(0, "the advanced tags: take them with the folder %s", kepwareNode("_AdvancedTags"))
	}
	if someIoTItem.Match(project.Gateway) {
		r.note(0, "these are all the devices' tags. For only those that an IoT Gateway agent publishes, import that agent's CSV export")
	}
	return nil
}

func parseKepwareProject(text string) (kepwareProject, error) {
	var file struct {
		Project        kepwareProject `json:"project"`
		kepwareProject                // as the Configuration API gives it
	}
	if err := checkNesting(text, jsonInert); err != nil {
		return file.Project, err
	}
	offset := int64(0)
	err := json.Unmarshal([]byte(text), &file)
	if _, malformed := errors.AsType[*json.SyntaxError](err); malformed && len(text) <= maxSettingsSize {
		// It may have been edited by hand. This blanks comments and last commas, and moves nothing.
		plain, _ := hujson.Standardize([]byte(text + "\n"))
		text, err = string(plain), json.Unmarshal(plain, &file)
	}
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = e.Offset
	} else if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset = e.Offset
	}
	switch {
	case err != nil: // its message may quote a password
		return file.Project, input.Errorf(1+strings.Count(text[:offset], "\n"), "this isn't JSON as Kepware saves a project: save it again")
	case file.Project.Channels != nil:
		return file.Project, nil
	case file.Channels == nil:
		return file.Project, errors.New("this has no channels: save the whole project as JSON, without encryption")
	}
	return file.kepwareProject, nil
}

// maxKepwarePath is far above what Kepware allows. Each tag gets a copy of its groups' names.
const maxKepwarePath = 4096

// addKepwareTags leaves the first unnamed bytes of a tag's path out of its name.
func (r *Result) addKepwareTags(parent kepwareObject, path string, unnamed int) error {
	if len(path) > maxKepwarePath {
		return fmt.Errorf("the group %.80s… has a path of more than %d bytes", path, maxKepwarePath)
	}
	for _, tag := range parent.Tags {
		full := path + "." + tag.Name
		if strings.Contains("."+full+".", "..") {
			r.leaveOut(0, "%.80s: the tag, or its channel, device or group, has no name", full)
			continue
		}
		rate := strings.TrimPrefix(strings.Trim(string(tag.ScanRate), `"`), "null")
		r.list.add(0, tagfile.Row{
			Node: kepwareNode(full), Name: full[unnamed:],
			Interval: withUnit(rate, "ms"), Comment: strings.TrimSpace(tag.Description + " " + tag.Unit),
		})
	}
	for _, group := range parent.Groups {
		if err := r.addKepwareTags(group, path+"."+group.Name, unnamed); err != nil {
			return err
		}
	}
	return nil
}
