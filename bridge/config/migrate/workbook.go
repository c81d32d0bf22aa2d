package migrate

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"strings"

	"github.com/xuri/excelize/v2"
)

// readWorkbook reads each sheet as the CSV that it would be saved as.
func (r *Result) readWorkbook(data []byte) error {
	if r.options.Encoding != "" {
		return errors.New("a workbook says what its encoding is: leave out --encoding")
	}
	// With both limits equal, excelize unpacks nothing into temporary files.
	book, err := excelize.OpenReader(bytes.NewReader(data), excelize.Options{UnzipSizeLimit: maxSize, UnzipXMLSizeLimit: maxSize})
	if err != nil {
		return fmt.Errorf("this isn't a readable .xlsx workbook (%w): save it again, or as CSV", err)
	}
	defer book.Close()
	for _, sheet := range book.GetSheetList() {
		text, err := sheetText(book, sheet)
		if err != nil {
			return fmt.Errorf("the sheet %q can't be read (%w): save it as CSV", sheet, err)
		}
		before := len(r.Notes)
		found, err := r.readList(text)
		if err != nil {
			return err
		}
		if !found && strings.TrimSpace(text) != "" {
			r.note(0, "not carried over: it has no list of tags")
		}
		for i := before; i < len(r.Notes); i++ {
			r.Notes[i].Message = fmt.Sprintf("sheet %s: %s", sheet, r.Notes[i].Message)
		}
	}
	if r.list == nil {
		return errors.New("no sheet has a list that can be imported: " + listFormats)
	}
	return nil
}

// sheetText has one line a row, so that lines count as the sheet's rows do.
func sheetText(book *excelize.File, sheet string) (string, error) {
	rows, err := book.Rows(sheet)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	var text strings.Builder
	out := csv.NewWriter(&text)
	for rows.Next() {
		cells, err := rows.Columns(excelize.Options{RawCellValue: true})
		if err != nil {
			return "", err
		}
		for i, cell := range cells {
			cells[i] = strings.ReplaceAll(cell, "\n", " ")
		}
		if _ = out.Write(cells); text.Len() > maxSize { // a Builder doesn't fail
			return "", fmt.Errorf("it has more than %d MiB of cells", maxSize>>20)
		}
	}
	out.Flush()
	return text.String(), rows.Error()
}
