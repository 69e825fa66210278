"""A sysinfo.csv in an old layout, and helpers to save and compare such files."""

import csv
import io

OLD_LAYOUT = (
    "workload_name,command,host_name,host_cpu,host_distro,host_kernel,host_rocmver,date,gpu_soc,numSE,numCU,"
    "numSIMD,waveSize,maxWavesPerCU,maxWorkgroupSize,L1,L2,sclk,mclk,cur_sclk,cur_mclk,L2Banks,LDSBanks,name,"
    "numSQC,hbmBW,ip_blocks\n"
    'run,"./app --token hunter2",node.example.org,EPYC,Rocky 8.7,4.18.0,5.4.3,Tue Mar  7 09:30:00 2023 (CET),'
    "gfx90a,8,110,4,64,32,1024,16,8192,1700,1600,800,1600,32,32,mi200,56,1638.4,SQ|LDS\n"
)


def rows(text):
    """Return the rows of a CSV text, as dictionaries."""
    return list(csv.DictReader(io.StringIO(text)))


def without(row, columns):
    """Return a row without some columns."""
    return {column: value for column, value in row.items() if column not in columns}


def save(site, text, name="sysinfo.csv"):
    """Write a file in the site's folder, and return its name."""
    (site.folder / name).write_text(text)
    return name
